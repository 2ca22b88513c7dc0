stitch_add_layer(control USES graph ops gradients)
