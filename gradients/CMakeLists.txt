stitch_add_layer(gradients USES graph ops)
