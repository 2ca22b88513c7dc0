stitch_add_layer(frontend USES graph ops gradients control cache executor)
