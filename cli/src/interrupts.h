#pragma once

namespace stitch::cli {

/// From now on Ctrl-C and SIGTERM only make `is_interrupted` true. A later Ctrl-C ends the program.
/// SIGTERM never does, since `timeout` and batch systems send it more than once.
void catch_interrupts();
bool is_interrupted();

}  // namespace stitch::cli
