#pragma once

#include <stitch/executor/feed.h>
#include <stitch/executor/profile.h>
#include <stitch/executor/session_options.h>
#include <stitch/graph/graph.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

namespace stitch {

class Callable;
class Session;

namespace detail {
class SessionState;
class Request;
/// `Session::compile`, for runs between which the `steady` variables seldom change. What depends
/// on them and on bound data alone is then computed once.
[[nodiscard]] STITCH_API Callable compile_for_steady(Session& session,
                                                     const std::vector<Value>& fetches,
                                                     const std::vector<Value>& steady);
}  // namespace detail

/// A planned run of a session, for hot loops. It reads the session's current variables and
/// bindings, and keeps the session's state alive.
class STITCH_API Callable {
 public:
  /// Takes one array per input of `Session::compile`, and gives one per fetch.
  ///
  /// The span is valid until the next call; copy an Array to keep it. If none is kept and sizes
  /// stay the same, a call allocates nothing.
  std::span<const Array> operator()(std::span<const Array> inputs = {});
  std::span<const Array> operator()(std::initializer_list<Array> inputs) {
    return (*this)(std::span<const Array>(inputs.begin(), inputs.size()));
  }

  /// Writes each result to memory of the caller's, which has exactly its size in bytes. In a
  /// session on a GPU, that may be the host's memory or the device's.
  void run_into(std::span<const Array> inputs, std::span<const std::span<std::byte>> results);

  /// The steps that a call runs, as text for people.
  [[nodiscard]] std::string plan() const;

 private:
  friend class Session;
  friend Callable detail::compile_for_steady(Session&, const std::vector<Value>&,
                                             const std::vector<Value>&);
  Callable(std::shared_ptr<detail::SessionState> session, std::shared_ptr<detail::Request> request);
  std::shared_ptr<detail::SessionState> session_;
  std::shared_ptr<detail::Request> request_;
  std::vector<Array> results_;
};

/// Runs a graph. It holds the values of variables, bound data, plans and cached values.
///
/// Use a session and its Callables from one thread at a time; for concurrency, make one session per
/// thread on the same graph. After any exception the session is as usable as before.
class STITCH_API Session {
 public:
  explicit Session(const Graph& graph, const SessionOptions& options = {});
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  [[nodiscard]] const Graph& graph() const;

  /// Copies `value` if it is a view. Throws ShapeError or TypeError if it does not fit.
  void set(const Variable& variable, const Array& value);
  void set(std::string_view name, const Array& value);
  [[nodiscard]] Array get(const Variable& variable) const;
  [[nodiscard]] Array get(std::string_view name) const;

  /// Gives a placeholder a value for all runs that do not feed it. A view is not copied, and counts
  /// as unchanged until `touch`, so work that depends on it alone is done once.
  void bind(const NodeRef& placeholder, const Array& value);
  /// Says that the memory of the view bound to `placeholder` has changed.
  void touch(const NodeRef& placeholder);

  /// Computes `fetches`. The results own their memory. Throws FeedError if a feed is missing, and
  /// ShapeError or TypeError if one does not fit.
  std::vector<Array> run(const NodeRefs& fetches, const std::vector<Feed>& feeds = {});
  /// `run` for one fetch.
  Array evaluate(const NodeRef& fetch, const std::vector<Feed>& feeds = {});
  /// Plans `fetches` as a function of `inputs`, which override their nodes as feeds do.
  [[nodiscard]] Callable compile(const NodeRefs& fetches, const NodeRefs& inputs = {});

  /// Drops a value pinned with `cached`, so that the next run computes it. Throws GraphError if
  /// `pinned` is not a result of `cached`.
  void invalidate(const Value& pinned);
  /// Drops the pinned values that have this tag or name, if there are any.
  void invalidate(std::string_view tag);
  /// Drops all pinned values.
  void invalidate();

  /// Makes the run in progress throw Cancelled. Any thread may call it; between runs it does
  /// nothing.
  void cancel();

  [[nodiscard]] SessionStatistics statistics() const;
  [[nodiscard]] Profile profile() const;

 private:
  friend Callable detail::compile_for_steady(Session&, const std::vector<Value>&,
                                             const std::vector<Value>&);
  [[nodiscard]] detail::SessionState& state() const;
  std::shared_ptr<detail::SessionState> state_;
};

}  // namespace stitch
