#include "fit/src/formats/hs3/traces.h"

#include <fmt/format.h>
#include <stitch/fit/formula.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "fit/src/formats/hs3/simultaneous.h"
#include "fit/src/model/density_node.h"
#include "fit/src/model/formula/lexer.h"
#include "fit/src/model/quantity_node.h"

namespace stitch::fit::hs3 {
namespace {

// Adds whatever could be a name in `json`. It parses no formula, as unused ones may be of any kind.
void add_words(const Json& json, NameSet& words) {
  if (json.is_array()) {
    for (const Json& item : json.items()) add_words(item, words);
  } else if (json.is_object()) {
    for (const std::string& key : json.keys()) {
      if (key != "type" && key != "contents" && key != "errors") add_words(json.at(key), words);
    }
  } else if (json.is_string()) {
    words.insert(json.string());
    std::string word;
    for (const char c : json.string() + " ") {
      if (std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '.') {
        word += c;
      } else if (!word.empty()) {
        words.insert(std::exchange(word, {}));
      }
    }
  }
}

// Which named objects mention which names.
class Mentions {
 public:
  void add(const Json& object) {
    NameSet words;
    for (const std::string& key : object.keys()) {
      if (key != "name" && key != "type") add_words(object.at(key), words);
    }
    for (const std::string& word : words) {
      users_.emplace(word, object.name());
      members_.emplace(object.name(), word);
    }
  }

  [[nodiscard]] bool has(const std::string& name) const { return users_.contains(name); }
  /// These include `names`, and follow mentions to any depth.
  [[nodiscard]] NameSet users_of(NameSet names) const { return closure(users_, std::move(names)); }
  [[nodiscard]] NameSet used_by(NameSet names) const { return closure(members_, std::move(names)); }

 private:
  using Links = std::multimap<std::string, std::string>;

  static NameSet closure(const Links& links, NameSet names) {
    std::vector<std::string> pending(names.begin(), names.end());
    while (!pending.empty()) {
      const auto [first, last] = links.equal_range(pending.back());
      pending.pop_back();
      for (auto link = first; link != last; ++link) {
        if (names.insert(link->second).second) pending.push_back(link->second);
      }
    }
    return names;
  }

  Links users_;
  Links members_;
};

bool is_piece_name(const std::string& name) {
  const std::size_t digits = name.find_last_not_of("0123456789") + 1;
  return digits < name.size() && name.substr(0, digits).ends_with("_part");
}

// ROOT cuts at each * outside brackets, and strips the brackets around each piece. So "1+a" may
// come from "(1+a)*b" or from "1+a*b". A piece that still has such a * must have been in brackets.
bool may_bind_differently(const std::string& piece) {
  detail::Lexer lexer(piece);
  using Kind = detail::Token::Kind;
  int depth = 0;
  bool follows_operand = false;
  bool is_loose = false;
  for (detail::Token token = lexer.next(); token.kind != Kind::kEnd; token = lexer.next()) {
    if (token.is("(")) ++depth;
    if (token.is(")")) --depth;
    const bool is_operator = token.kind == Kind::kSymbol && !token.is(")");
    if (depth == 0 && is_operator && follows_operand && !token.is("(")) {
      if (token.is("*")) return false;
      is_loose |= !token.is("/") && !token.is("^") && !token.is("**");
    }
    follows_operand = !is_operator;
  }
  // On its own, the last piece of "a*1/2" divides whole numbers.
  return is_loose || Formula(piece, {.integer_division = true}).portable_text() !=
                         Formula(piece).portable_text();
}

}  // namespace

void check_unused_axes(Document& document, const Json& json, const Data& data,
                       const Density& density) {
  const std::vector<Observable> unused = without(data.observables, node_of(density).coordinates());
  if (unused.empty()) return;
  for (const Json& axis : json.at("axes").items()) {
    if (!has_name(unused, axis.name())) continue;
    document.note("The data have the axis {}, which {} does not use.", in_quotes(axis.name()),
                  in_quotes(density.name()));
    if (!document.origin.is_export() || !data.events || !axis.has("value")) continue;
    // Of a limit that another observable gives, ROOT writes the value that it last had.
    const double last = axis.at("value").number();
    for (const Observable& x : density.observables()) {
      if ((x.lower() != last && x.upper() != last) ||
          data.events->within({x}).size() == data.events->size()) {
        continue;
      }
      document.flag_ambiguity(
          axis,
          fmt::format("the range of {} ends at one value of {}, so RooFit's export has "
                      "lost a limit that differs from event to event",
                      in_quotes(x.name()), in_quotes(axis.name())),
          "write that limit into a formula");
    }
  }
}

void note_bins_out_of_range(Document& document, const Data& data, const Histogram& histogram) {
  for (const Axis& axis : histogram.axes()) {
    const auto x = std::ranges::find(data.observables, axis.name(), &Observable::name);
    if (x == data.observables.end()) continue;
    if (x->lower() <= axis.edges().front() && x->upper() >= axis.edges().back()) continue;
    document.note("The bins of {} outside its range [{:g}, {:g}] are left out.",
                  in_quotes(axis.name()), x->lower(), x->upper());
  }
}

void check_unused_ranges(Document& document) {
  NameSet used = document.yield_windows;
  for (const Json& analysis : document.root.items_at("analyses")) {
    for (const Json& name : domain_references(analysis)) {
      if (name.is_string()) used.insert(name.string());
    }
  }
  for (const Json& domain : document.root.items_at("domains")) {
    if (domain.name() == "default_domain" || used.contains(domain.name())) continue;
    for (const Json& axis : domain.items_at("axes")) {
      const auto x = document.observables.find(axis.name());
      const bool is_axis = x != document.observables.end();
      const bool is_parameter =
          document.variables.contains(axis.name()) && document.is_parameter(axis.name());
      if (!is_axis && !is_parameter) continue;
      const Range in_force = is_axis ? x->second : document.limits_of(axis.name());
      if (range_of(axis, in_force) == in_force) continue;
      document.note("The range {} of {} is not used; the likelihood has [{:g}, {:g}].{}",
                    in_quotes(domain.name()), in_quotes(axis.name()), in_force.lower,
                    in_force.upper,
                    document.origin.is_export() && is_axis
                        ? " RooFit's export does not record the range of a fit or of coefficients."
                        : "");
    }
  }
}

void check_unused_constraints(Document& document, const Loss& loss, bool is_chosen) {
  std::vector<const Json*> unread;
  for (const auto& [name, json] : document.distributions) {
    if (!document.read_distributions.contains(name)) unread.push_back(&json);
  }
  if (unread.empty()) return;
  Mentions mentions;
  for (const Json* json : unread) mentions.add(*json);
  for (const Json& json : document.root.items_at("functions")) mentions.add(json);
  NameSet purposes;
  for (const auto* section : {"likelihoods", "analyses"}) {
    for (const Json& json : document.root.items_at(section)) add_words(json, purposes);
  }
  NameSet free;
  for (const Parameter& parameter : loss.parameters()) {
    if (!parameter.is_fixed()) free.insert(parameter.name());
  }
  NameSet model = document.read_distributions;
  for (const auto& [name, range] : document.observables) model.insert(name);
  for (const auto& [name, remarks] : simultaneous_models(document)) model.insert(name);

  const NameSet of_data = mentions.users_of(std::move(model));
  const NameSet of_parameters = mentions.users_of(std::move(free));
  const NameSet spoken_for = mentions.used_by(std::move(purposes));
  const NameSet around_channels =
      mentions.used_by(mentions.users_of(models_behind_likelihood(document)));
  for (const Json* json : unread) {
    const std::string& name = json->name();
    if (of_data.contains(name) || !of_parameters.contains(name) || spoken_for.contains(name))
      continue;
    if (around_channels.contains(name)) {
      document.flag_ambiguity(
          *json,
          fmt::format(
              "{} constrains the simultaneous model, but the likelihood lists only the channels",
              in_quotes(name)),
          "add it to the likelihood's 'aux_distributions'");
      continue;
    }
    const std::string problem =
        fmt::format("{} looks like a constraint on the model's parameters, but is no part of it",
                    in_quotes(name));
    if (is_chosen || mentions.has(name)) {
      document.note("{}.", problem);
    } else {
      document.flag_ambiguity(
          *json, problem + ", and RooFit's export does not record external constraints",
          "multiply the model by it, choose the model by name (--measurement)");
    }
  }
}

void check_unused_variables(Document& document, const std::vector<ModelChannel>& channels) {
  if (!document.origin.is_export()) return;
  // ROOT lists the variables that its objects depend on, even those whose use it does not write.
  NameSet unused;
  for (const auto& [name, variable] : document.variables) {
    if (variable.value && !document.is_parameter(name)) unused.insert(name);
  }
  for (const ModelChannel& channel : channels) {
    for (const Observable& x : node_of(channel.density).coordinates()) unused.erase(x.name());
  }
  Mentions mentions;
  for (const auto* section : {"distributions", "functions"}) {
    if (unused.empty()) break;
    for (const Json& json : document.root.items_at(section)) mentions.add(json);
  }
  std::erase_if(unused, [&](const std::string& name) { return mentions.has(name); });

  // Each decay has a copy of its resolution model, with "_conv_" in its name.
  const auto is_decay_resolution = [](const auto& entry) {
    return type_or_none(entry.second) == "gauss_model_function" &&
           entry.first.find("_conv_") != std::string::npos;
  };
  const auto resolution = std::ranges::find_if(document.distributions, is_decay_resolution);
  if (resolution == document.distributions.end()) {
    if (unused.empty()) return;
    document.note("Nothing in the file uses {}.", in_quotes(unused));
  } else if (!unused.empty()) {
    document.flag_ambiguity(
        resolution->second,
        fmt::format("nothing uses {}, and RooFit's export loses the scale factors of a "
                    "Gaussian resolution model",
                    in_quotes(unused)),
        "give the model its mean and its width as products instead");
  } else if (document.observables.size() > 1) {
    document.note(
        "RooFit's export loses the scale factors of a Gaussian resolution model, such as a "
        "per-event error. If it had any, give it its mean and its width as products instead.");
  }
}

void check_split_formula(Document& document, const Json& modifier) {
  if (!document.origin.is_export() || !is_piece_name(modifier.name())) return;
  const auto function = document.functions.find(modifier.name());
  if (function == document.functions.end() || !function->second.has("expression")) return;
  const std::string& piece = function->second.at("expression").string();
  if (!may_bind_differently(piece)) return;
  document.flag_ambiguity(
      modifier,
      fmt::format("RooFit's export has split a formula at each '*', and lost whether the "
                  "piece {} was in brackets",
                  in_quotes(piece)),
      "put the whole formula into one function, or export it as a call such as "
      "pow(FORMULA, 1)");
}

}  // namespace stitch::fit::hs3
