stitch_add_layer(ops USES graph)
