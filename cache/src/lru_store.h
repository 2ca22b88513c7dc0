#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <unordered_map>

namespace stitch::detail {

/// A map that drops its least recently used entries once their weights add up to more than its
/// capacity. The newest entry always stays. An entry's address is fixed while it stays.
///
/// It has no lock of its own.
template <class K, class V, class Hash = std::hash<K>>
class LruStore {
 public:
  explicit LruStore(std::size_t capacity) : capacity_(capacity) {}
  LruStore(const LruStore&) = delete;
  LruStore& operator=(const LruStore&) = delete;

  /// Null if there is none. Counts as a hit or a miss.
  V* find(const K& key) {
    const auto found = index_.find(key);
    if (found == index_.end()) {
      ++misses_;
      return nullptr;
    }
    ++hits_;
    entries_.splice(entries_.begin(), entries_, found->second);
    return &found->second->value;
  }

  /// Replaces any entry of that key.
  V& insert(K key, V value, std::size_t weight = 1) {
    erase(key);
    entries_.push_front({std::move(key), std::move(value), weight});
    index_.emplace(entries_.front().key, entries_.begin());
    weight_ += weight;
    while (weight_ > capacity_ && entries_.size() > 1) remove(std::prev(entries_.end()));
    return entries_.front().value;
  }

  void erase(const K& key) {
    const auto found = index_.find(key);
    if (found != index_.end()) remove(found->second);
  }

  /// Drops the entries for which is_unwanted(key, value) holds.
  template <class Predicate>
  void erase_if(Predicate is_unwanted) {
    for (auto next = entries_.begin(); next != entries_.end();) {
      const auto entry = next++;
      if (is_unwanted(entry->key, entry->value)) remove(entry);
    }
  }

  /// The counts stay.
  void clear() {
    index_.clear();
    entries_.clear();
    weight_ = 0;
  }

  [[nodiscard]] std::size_t size() const { return entries_.size(); }
  [[nodiscard]] std::size_t weight() const { return weight_; }
  [[nodiscard]] std::uint64_t hits() const { return hits_; }
  [[nodiscard]] std::uint64_t misses() const { return misses_; }

 private:
  struct Entry {
    const K key;
    V value;
    std::size_t weight;
  };
  using Position = typename std::list<Entry>::iterator;

  void remove(Position entry) {
    weight_ -= entry->weight;
    index_.erase(entry->key);
    entries_.erase(entry);
  }

  std::size_t capacity_;
  std::size_t weight_ = 0;
  std::uint64_t hits_ = 0;
  std::uint64_t misses_ = 0;
  std::list<Entry> entries_;  // The most recently used first.
  std::unordered_map<std::reference_wrapper<const K>, Position, Hash, std::equal_to<K>> index_;
};

}  // namespace stitch::detail
