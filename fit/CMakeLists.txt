stitch_add_layer(fit USES frontend)
