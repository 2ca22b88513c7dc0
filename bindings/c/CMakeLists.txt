stitch_add_layer(c USES fit)
