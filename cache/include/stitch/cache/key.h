#pragma once

#include <stitch/graph/array.h>

#include <concepts>
#include <cstdint>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

namespace stitch {

class Key;

namespace detail {

template <class T>
concept KeyNumber = (std::is_arithmetic_v<T> && sizeof(T) <= sizeof(double)) || std::is_enum_v<T>;
template <class T>
concept KeyText = std::convertible_to<const T&, std::string_view> && !std::is_null_pointer_v<T>;
// A path is a range of paths, without end.
template <class T>
concept KeyRange = std::ranges::forward_range<const T> && !KeyText<T> &&
                   !std::same_as<std::ranges::range_value_t<const T>, T>;

template <class T>
inline constexpr bool kIsKeyPart =
    KeyNumber<T> || KeyText<T> || std::same_as<T, Array> || std::same_as<T, Key>;
template <KeyRange T>
inline constexpr bool kIsKeyPart<T> = kIsKeyPart<std::ranges::range_value_t<const T>>;
template <class T>
inline constexpr bool kIsKeyPart<std::optional<T>> = kIsKeyPart<T>;
template <class A, class B>
inline constexpr bool kIsKeyPart<std::pair<A, B>> =
    kIsKeyPart<std::remove_cvref_t<A>> && kIsKeyPart<std::remove_cvref_t<B>>;
template <class... Ts>
inline constexpr bool kIsKeyPart<std::tuple<Ts...>> = (kIsKeyPart<std::remove_cvref_t<Ts>> && ...);

}  // namespace detail

/// Numbers, enums, strings, Arrays and Keys, and ranges, pairs, tuples and optionals of them.
/// Pointers are none: an address says nothing about what has changed behind it.
template <class T>
concept KeyPart = detail::kIsKeyPart<T>;

/// A copy of everything that a cached result depends on, such as `Key{low, high, "signal", bins}`.
///
/// Keys are compared by their whole content, never by a hash alone. Integers are equal if their
/// values are, whatever their width. Floating-point numbers are equal if their bits as doubles are,
/// so a NaN equals itself, and 0.0, -0.0 and the integer 0 all differ.
class STITCH_API Key {
 public:
  Key() = default;
  template <KeyPart... Parts>
  Key(const Parts&... parts) {
    (add(parts), ...);
  }

  /// Appends one more part.
  template <KeyPart T>
  Key& add(const T& part) {
    if constexpr (std::is_enum_v<T>) {
      add(static_cast<std::underlying_type_t<T>>(part));
    } else if constexpr (std::floating_point<T>) {
      add_real(part);
    } else if constexpr (std::integral<T>) {
      add_integer(static_cast<std::uint64_t>(part), std::signed_integral<T>);
    } else if constexpr (detail::KeyText<T>) {
      add_text(part);
    } else if constexpr (detail::KeyRange<T>) {
      Key elements;
      for (const std::ranges::range_value_t<const T>& element : part) elements.add(element);
      add_whole(elements);
    } else {
      add_whole(part);
    }
    return *this;
  }

  bool operator==(const Key& other) const = default;
  [[nodiscard]] std::size_t hash() const;

 private:
  void add_real(double number);
  void add_integer(std::uint64_t bits, bool is_signed);
  void add_text(std::string_view text);
  void add_text(const char* text);
  void add_whole(const Array& array);
  void add_whole(const Key& key);
  template <class T>
  void add_whole(const std::optional<T>& part) {
    add_whole(part ? Key().add(*part) : Key());
  }
  template <class Tuple>
  void add_whole(const Tuple& parts) {
    add_whole(std::apply([](const auto&... each) { return Key(each...); }, parts));
  }

  std::string content_;
};

}  // namespace stitch

template <>
struct std::hash<stitch::Key> {
  std::size_t operator()(const stitch::Key& key) const { return key.hash(); }
};
