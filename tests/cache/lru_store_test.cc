#include "cache/src/lru_store.h"

#include <gtest/gtest.h>
#include <stitch/cache/key.h>

namespace stitch::detail {
namespace {

TEST(LruStore, DropsWhatWasUsedLongestAgo) {
  LruStore<Key, int> store(2);
  store.insert("a", 1);
  store.insert("b", 2);
  EXPECT_EQ(*store.find("a"), 1);
  store.insert("c", 3);
  EXPECT_EQ(store.find("b"), nullptr);
  EXPECT_EQ(*store.find("a"), 1);
  EXPECT_EQ(*store.find("c"), 3);
  EXPECT_EQ(store.hits(), 3);
  EXPECT_EQ(store.misses(), 1);
}

TEST(LruStore, BoundsTheWeightButKeepsTheNewestEntry) {
  LruStore<int, int> store(10);
  store.insert(1, 1, 4);
  store.insert(1, 5, 6);
  store.insert(2, 2, 4);
  EXPECT_EQ(store.weight(), 10);
  EXPECT_EQ(*store.find(1), 5);
  store.insert(3, 3, 50);
  EXPECT_EQ(store.size(), 1);
  store.erase_if([](int key, int) { return key == 3; });
  EXPECT_EQ(store.weight(), 0);
}

}  // namespace
}  // namespace stitch::detail
