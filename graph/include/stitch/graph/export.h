#pragma once

/// Marks the public surface. Every other symbol of the library is hidden.
#define STITCH_API __attribute__((visibility("default")))
