stitch_add_layer(graph)
