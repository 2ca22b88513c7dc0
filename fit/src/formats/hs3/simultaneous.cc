#include "fit/src/formats/hs3/simultaneous.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "fit/src/formats/hs3/densities/distributions.h"
#include "fit/src/model/lists.h"

namespace stitch::fit::hs3 {
namespace {

Objects remarks_on(const Document& document, std::string_view subject) {
  const std::optional<Json> misc = document.root.find("misc");
  const std::optional<Json> all =
      misc && misc->is_object() ? misc->find("ROOT_internal") : std::nullopt;
  const std::optional<Json> listed = all ? all->find(subject) : std::nullopt;
  Objects remarks;
  if (!listed) return remarks;
  for (const std::string& name : listed->keys()) remarks.emplace(name, listed->at(name));
  return remarks;
}

Objects split_data_sets(const Document& document) {
  Objects sets = remarks_on(document, "combined_datasets");
  sets.merge(remarks_on(document, "combined_datas"));  // ROOT 6.28's word.
  return sets;
}

// A simultaneous model, and the products around it from the innermost.
using Chain = std::vector<std::string>;

// Follows each model outwards until `wanted`, or until nothing uses it.
std::vector<Chain> outermost(const Document& document, const NameSet& models,
                             const std::string& wanted) {
  std::multimap<std::string, const Json*> users;
  for (const auto& [name, json] : document.distributions) {
    for (const std::string& member : references_of(json)) users.emplace(member, &json);
  }
  std::vector<Chain> found;
  std::vector<Chain> pending;
  NameSet seen;
  for (const std::string& name : models) pending.push_back({name});
  while (!pending.empty()) {
    const Chain chain = std::move(pending.back());
    pending.pop_back();
    const auto [first, last] = users.equal_range(chain.back());
    if (wanted.empty() ? first == last : chain.back() == wanted) found.push_back(chain);
    for (auto user = first; user != last; ++user) {
      constexpr std::size_t kMaxDepth = 200;
      if (chain.size() == kMaxDepth) user->second->fail("products are nested too deeply");
      if (!seen.insert(user->second->name()).second) continue;
      pending.push_back(chain);
      pending.back().push_back(user->second->name());
    }
  }
  return found;
}

void add_channels(const Json& model, Document& document, Simultaneous& whole) {
  const Objects sets = split_data_sets(document);
  if (sets.size() != 1) {
    model.fail(
        "a simultaneous model needs one data set with its categories, but the file has {}; export "
        "it with just one, or with a ModelConfig",
        sets.size());
  }
  const auto& [set_name, set] = *sets.begin();
  const std::vector<Json> labels = model.at("labels").nonempty_items();
  const std::vector<Json> members = model.at("distributions").items(labels.size(), "label");
  NameSet modelled;
  for (std::size_t i = 0; i < labels.size(); ++i) {
    const std::string name = set_name + "_" + labels[i].string();
    const auto found = document.data_sets.find(name);
    if (found == document.data_sets.end())
      labels[i].fail("no data set is named {}", in_quotes(name));
    whole.channels.emplace_back(document.distribution(members[i]), found->second);
    modelled.insert(labels[i].string());
  }
  for (const Json& label : set.items_at("labels")) {
    if (modelled.contains(label.string())) continue;
    document.note("The category {} has no distribution, so its data are left out.",
                  in_quotes(label.string()));
  }
}

std::vector<Json> factors_around(const Chain& chain, Document& document) {
  std::vector<Json> factors;
  for (std::size_t i = 1; i < chain.size(); ++i) {
    const Json& product = document.distributions.at(chain[i]);
    if (type_of(product) != "product_dist") {
      product.fail("a simultaneous model can only be multiplied by constraints");
    }
    allow_fields(product, {"factors"});
    document.read_distributions.insert(product.name());
    for (const Json& factor : product.at("factors").items()) {
      if (factor.string() != chain[i - 1]) factors.push_back(document.distribution(factor));
    }
  }
  return factors;
}

NameSet names_in(const Json& list) {
  const std::vector<std::string> names = list.strings();
  return {names.begin(), names.end()};
}

// The simultaneous models that have no channels but these.
NameSet models_within(const Document& document, const NameSet& channels) {
  NameSet names;
  for (const auto& [name, model] : simultaneous_models(document)) {
    if (std::ranges::includes(channels, names_in(model.at("distributions")))) names.insert(name);
  }
  return names;
}

// From the channels of the likelihood to the model of the analysis's ModelConfig, if that holds
// them.
std::optional<Chain> chain_of_model_config(const Document& document) {
  if (!document.analysis) return std::nullopt;
  const Objects configs = remarks_on(document, "ModelConfigs");
  const auto config = configs.find(document.analysis->name());
  if (config == configs.end() || !config->second.has("pdfName")) return std::nullopt;
  const NameSet channels = names_in(document.likelihood->at("distributions"));
  NameSet models = models_within(document, channels);
  if (channels.size() == 1) models.insert(*channels.begin());
  const std::string& wanted = config->second.at("pdfName").string();
  if (models.contains(wanted)) return Chain{wanted};
  const std::vector<Chain> chains = outermost(document, models, wanted);
  return chains.empty() || wanted.empty() ? std::nullopt : std::optional(chains[0]);
}

}  // namespace

std::optional<Simultaneous> find_simultaneous(Document& document, const std::string& wanted) {
  const Objects models = simultaneous_models(document);
  // Without split data there may still be one data set for a single channel.
  if (models.empty() || (wanted.empty() && split_data_sets(document).empty())) return std::nullopt;
  const auto model_names = std::views::keys(models);
  const std::vector<Chain> chains =
      outermost(document, NameSet(model_names.begin(), model_names.end()), wanted);
  if (chains.empty()) return std::nullopt;
  if (chains.size() > 1) {
    const auto names = transformed(chains, [](const Chain& chain) { return chain.back(); });
    document.root.at("distributions")
        .fail("there is no likelihood, and {} are simultaneous models; choose one by name",
              in_quotes(names));
  }
  const Chain& chain = chains[0];
  Simultaneous whole;
  add_channels(models.at(chain[0]), document, whole);
  whole.constraints = factors_around(chain, document);
  return whole;
}

std::vector<Json> constraints_of_model_config(Document& document) {
  const std::optional<Chain> chain = chain_of_model_config(document);
  return chain ? factors_around(*chain, document) : std::vector<Json>();
}

Objects simultaneous_models(const Document& document) {
  return remarks_on(document, "combined_distributions");
}

NameSet models_behind_likelihood(const Document& document) {
  if (!document.likelihood || chain_of_model_config(document)) return {};
  return models_within(document, names_in(document.likelihood->at("distributions")));
}

bool has_one_split_data_set(const Document& document) {
  const Objects sets = split_data_sets(document);
  if (sets.size() != 1) return false;
  const auto& [name, set] = *sets.begin();
  NameSet parts;
  for (const Json& label : set.items_at("labels")) parts.insert(name + "_" + label.string());
  return std::ranges::all_of(document.data_sets,
                             [&](const auto& entry) { return parts.contains(entry.first); });
}

}  // namespace stitch::fit::hs3
