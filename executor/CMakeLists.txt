find_package(TBB REQUIRED)
stitch_add_layer(executor USES graph ops cache LINKS TBB::tbb)
