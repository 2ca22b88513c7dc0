#include <fmt/format.h>
#include <stitch/fit/composite_densities.h>
#include <stitch/fit/error.h>
#include <stitch/fit/model_file.h>

#include <algorithm>
#include <cmath>

#include "fit/src/formats/hs3/densities/shapes.h"
#include "fit/src/formats/hs3/write/output.h"
#include "fit/src/likelihood/split_loss.h"
#include "fit/src/model/density_node.h"
#include "support/files/output_file.h"
#include "support/host/float_mode.h"

namespace stitch::fit {
namespace hs3 {
namespace {

void write_unbinned(Output& output, const TermDescription& term, LikelihoodNames& names) {
  const std::vector<Observable> observables = term.density->observables();
  Texts axes;
  for (const Observable& x : observables) {
    axes.push_back(json_object(range_members(output.name_of(x), x.ranges()[0])));
  }
  names.distributions.push_back(write_density(output, *term.density));

  const Dataset events = term.dataset->within(observables).gathered();
  std::vector<std::span<const double>> columns;
  columns.reserve(observables.size());
  for (const Observable& x : observables) columns.push_back(events.column(x.name()));
  Texts rows(events.size());
  std::vector<double> row(columns.size());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    std::ranges::transform(columns, row.begin(), [i](auto column) { return column[i]; });
    rows[i] = json_numbers(row);
  }
  Members members{{"axes", json_list(axes)}, {"entries", json_list(rows)}};
  if (events.is_weighted()) members.emplace_back("weights", json_numbers(events.weights()));
  names.data.push_back(output.add_data(names.distributions.back(), "unbinned", std::move(members)));
}

void write_binned(Output& output, const TermDescription& term, LikelihoodNames& names) {
  const Density& density = *term.density;
  const std::string axes = output.axes(*term.histogram, density.observables());
  std::string name = write_density(output, density);
  if (term.rule == BinRule::kIntegral) {
    if (!density.is_extended()) {
      refuse_to_write("integrals over bins of a density that is not extended",
                      "extend it, or use BinRule::kCentre");
    }
    name = output.add_distribution(name + "_counts", "bincounts_extended_dist",
                                   {{"dist", json_string(name)},
                                    {"rate", output.value(*node_of(density).expected_count())},
                                    {"axes", axes}});
  }
  names.data.push_back(output.add_histogram(name, *term.histogram, density.observables()));
  names.distributions.push_back(std::move(name));
}

std::string write_correlated(Output& output, const TermDescription& term) {
  const std::size_t size = term.measured.size();
  std::vector<std::string> measured;
  std::vector<std::string> means;
  Texts rows;
  for (std::size_t i = 0; i < size; ++i) {
    means.push_back(output.name_of(term.quantities[i]));
    measured.push_back(output.measured(means.back(), term.measured[i]));
    rows.push_back(json_numbers(std::span(term.covariance).subspan(i * size, size)));
  }
  return output.add_distribution("constraint", "multivariate_normal_dist",
                                 {{"x", json_strings(measured)},
                                  {"mean", json_strings(means)},
                                  {"covariances", json_list(rows)}});
}

std::string write_constraint(Output& output, const TermDescription& term) {
  if (term.kind == "poisson_constraint") {
    return write_poisson_constraint(output, term.quantities[0], term.measured[0]);
  }
  if (term.kind == "log_normal_constraint") {
    return write_gaussian_constraint(output, formula_in("log(value)", {"value"}, term.quantities),
                                     std::log(term.measured[0]), std::sqrt(term.covariance[0]));
  }
  if (term.kind == "gaussian_constraint") {
    return term.measured.size() > 1
               ? write_correlated(output, term)
               : write_gaussian_constraint(output, term.quantities[0], term.measured[0],
                                           std::sqrt(term.covariance[0]));
  }
  if (term.kind != "constraint") {
    refuse_to_write(fmt::format("a loss made by {}()", term.kind),
                    "the format holds only distributions with their observed data");
  }
  const Observable x = term.density->observables()[0];
  if (x.ranges().size() > 1) refuse_to_write("a union of ranges", "give the constraint one range");
  return output.with_variable(x, output.measured(x.name(), term.measured[0], x.ranges()[0]),
                              [&] { return write_density(output, *term.density); });
}

LikelihoodNames write_terms(Output& output, const Loss& loss) {
  LikelihoodNames names;
  for (const hist::Spec* spec : hist::specs_of(loss)) write_histfactory(output, *spec, names);
  for (const std::shared_ptr<Term>& part : terms_of(loss)) {
    const TermDescription& term = part->description();
    if (term.kind == "unbinned_nll") {
      write_unbinned(output, term, names);
    } else if (term.kind == "binned_nll") {
      write_binned(output, term, names);
    } else if (term.kind != "histfactory") {
      names.constraints.push_back(write_constraint(output, term));
    }
  }
  if (names.distributions.empty()) refuse_to_write("constraints alone", "add a channel with data");
  // RooFit includes the factors of a channel in every fit, but not `aux_distributions`. It drops a
  // constraint whose parameter is in no product, so each channel becomes one.
  for (std::size_t i = 0; i < names.distributions.size() && !names.constraints.empty(); ++i) {
    std::vector<std::string> factors = i == 0 ? names.constraints : std::vector<std::string>();
    factors.insert(factors.begin(), names.distributions[i]);
    names.distributions[i] = output.add_distribution(factors[0] + "_channel", "product_dist",
                                                     {{"factors", json_strings(factors)}});
  }
  return names;
}

// Whether the shape variations stop at a yield of 0, as they do in a model that came from RooFit.
bool stops_at_zero(const Loss& loss) {
  std::set<bool> kinds;
  for (const hist::Spec* spec : hist::specs_of(loss)) {
    for (const hist::Channel& channel : spec->channels) {
      for (const hist::Sample& sample : channel.samples) {
        if (!sample.shape_variations.empty() || !sample.norm_variations.empty()) {
          kinds.insert(sample.is_clipped);
        }
      }
    }
  }
  if (kinds.size() > 1) {
    refuse_to_write("HistFactory models of which only some stop their yields at 0",
                    "write the one from RooFit to a file of its own");
  }
  return kinds.contains(true);
}

// What RooFit needs to join the channels into one simultaneous model and one data set.
std::string roofit_hints(Output& output, const std::string& analysis,
                         const LikelihoodNames& names) {
  Texts indices;
  std::vector<std::string> labels;
  for (std::size_t i = 0; i < names.data.size(); ++i) {
    indices.push_back(fmt::format("{}", i));
    labels.push_back(names.data[i].substr(kDataPrefix.size()));
  }
  Members channels{{"index_cat", json_string(output.new_name("channel"))},
                   {"indices", json_list(indices)},
                   {"labels", json_strings(labels)}};
  const std::string data = json_object({{"data", json_object(channels)}});
  channels.emplace_back("distributions", json_strings(names.distributions));
  const std::string model = output.new_name("simultaneous");
  const std::string config =
      json_object({{"mcName", "\"ModelConfig\""}, {"pdfName", json_string(model)}});
  return json_object({{"ModelConfigs", json_object({{analysis, config}})},
                      {"combined_datasets", data},
                      {"combined_distributions", json_object({{model, json_object(channels)}})}});
}

std::string document_text(const Loss& loss, const std::optional<Parameter>& parameter_of_interest) {
  const std::vector<Parameter> parameters = loss.parameters();
  Output output(parameters);
  std::vector<std::string> of_interest;
  if (parameter_of_interest) {
    if (std::ranges::none_of(parameters,
                             [&](const Parameter& p) { return p.is(*parameter_of_interest); })) {
      throw ModelError(fmt::format("the loss does not depend on the parameter of interest '{}'",
                                   parameter_of_interest->name()));
    }
    of_interest.push_back(output.name_of(*parameter_of_interest));
  }
  const LikelihoodNames names = write_terms(output, loss);
  const std::string analysis = output.new_name("analysis");
  const std::string likelihood = json_string(output.new_name("likelihood"));
  const std::string globals = analysis + "_global_observables";
  const auto domain = [](std::string_view name, const Texts& axes) {
    return json_object(
        {{"name", json_string(name)}, {"type", "\"product_domain\""}, {"axes", json_list(axes)}});
  };
  const std::vector<std::pair<std::string_view, Texts>> sections{
      {"distributions", output.distributions},
      {"functions", output.functions},
      {"domains",
       {domain("default_domain", output.domain), domain(globals, output.global_observables)}},
      {"parameter_points",
       {json_object(
           {{"name", "\"default_values\""}, {"parameters", json_list(output.start_values)}})}},
      {"likelihoods",
       {json_object({{"name", likelihood},
                     {"distributions", json_strings(names.distributions)},
                     {"data", json_strings(names.data)}})}},
      {"analyses",
       {json_object({{"name", json_string(analysis)},
                     {"likelihood", likelihood},
                     {"parameters_of_interest", json_strings(of_interest)},
                     {"domain", "\"default_domain\""},
                     {"domains", json_strings({globals})},
                     {"init", "\"default_values\""}})}},
      {"data", std::move(output.data)}};

  std::string text =
      "{\n  \"metadata\": {\"hs3_version\": \"0.2\", \"packages\": [{\"name\": \"stitch\", "
      "\"version\": \"" STITCH_VERSION "\"}]},\n";
  for (const auto& [key, items] : sections) {
    if (items.empty()) continue;
    text += fmt::format("  \"{}\": [\n    {}\n  ],\n", key, fmt::join(items, ",\n    "));
  }
  Members misc{{"ROOT_internal", roofit_hints(output, analysis, names)}};
  if (stops_at_zero(loss))
    misc.emplace_back("stitch", json_object({{"yields_stop_at_zero", "true"}}));
  return text + fmt::format("  \"misc\": {}\n}}\n", json_object(misc));
}

}  // namespace
}  // namespace hs3

void write_hs3(const std::filesystem::path& path, const Loss& loss,
               const std::optional<Parameter>& parameter_of_interest) {
  const support::StandardFloatMode float_mode;
  const Communicator ranks = communicator_of(terms_of(loss));
  ranks.together([&] {
    const std::string text = hs3::document_text(loss, parameter_of_interest);
    if (ranks.rank() == 0) support::write_file<FileError>(path, {text});
  });
}

}  // namespace stitch::fit
