#include "fit/src/model/integration/quadrature.h"

#include <algorithm>

namespace stitch::fit {

RuleArrays arrays_of(const std::vector<std::vector<Place>>& places,
                     const std::vector<double>& weights) {
  RuleArrays arrays;
  for (const std::vector<Place>& axis : places) {
    Array near = Array::uninitialized({axis.size()}, DType::kInt64);
    Array far = Array::uninitialized({axis.size()}, DType::kInt64);
    Array fractions = Array::uninitialized({axis.size()});
    std::ranges::transform(axis, near.mutable_values<std::int64_t>().begin(),
                           [](const Place& p) { return p.piece + (p.is_from_upper ? 1 : 0); });
    std::ranges::transform(axis, far.mutable_values<std::int64_t>().begin(),
                           [](const Place& p) { return p.piece + (p.is_from_upper ? 0 : 1); });
    std::ranges::transform(axis, fractions.mutable_values<double>().begin(), &Place::fraction);
    arrays.insert(arrays.end(), {near, far, fractions});
  }
  arrays.push_back(weights.empty() ? arrays.back() : Array::copy(weights));
  return arrays;
}

RuleArrays arrays_of(const std::vector<Panel>& panels) {
  std::vector<std::vector<Place>> places(1);
  std::vector<double> weights;
  for (const Panel& panel : panels) {
    const Rule& rule = unit_rule(panel.order == 0 ? Panel::kKronrod : panel.order);
    for (std::size_t k = 0; k < rule.weights.size() && !panel.is_dropped; ++k) {
      places[0].push_back(panel.at(rule.nodes[0][k]));
      weights.push_back(rule.weights[k] * panel.jacobian(rule.nodes[0][k]));
    }
  }
  return arrays_of(places, weights);
}

Accuracy Mesh::worst_accuracy() const {
  Accuracy worst = accuracy;
  for (const Mesh& part : inner) {
    worst = std::ranges::max(worst, part.worst_accuracy(), {}, &Accuracy::error);
  }
  return worst;
}

bool Mesh::holds_lost_edge() const {
  return has_lost_edge || std::ranges::any_of(inner, &Mesh::holds_lost_edge);
}

bool Quadrature::depends_on_events() const {
  const auto has_events = [](const Axis& axis) { return !axis.events.empty(); };
  return (!scales.empty() && !scales.shape().is_static()) || std::ranges::any_of(axes, has_events);
}

Mesh Quadrature::first_mesh() const {
  Mesh mesh;
  for (const Axis& axis : axes) mesh.axes.push_back({axis.cuts.first_state()});
  const std::vector<Place> places(Panel::kKronrod, {.fraction = 0.5});
  mesh.rule = refine ? first_rule : arrays_of(std::vector(axes.size(), places), {});
  for (const auto& part : inner) mesh.inner.push_back(part->first_mesh());
  return mesh;
}

void Quadrature::bind(Session& session, const Mesh& mesh) const {
  for (std::size_t a = 0; a < axes.size(); ++a) axes[a].cuts.bind(session, mesh.axes[a].cuts);
  for (std::size_t i = 0; i < inputs.size(); ++i) session.bind(inputs[i], mesh.rule[i]);
  if (!has_lost_edge.empty()) session.bind(has_lost_edge, Array::scalar(mesh.has_lost_edge));
  for (std::size_t i = 0; i < inner.size(); ++i) inner[i]->bind(session, mesh.inner[i]);
}

}  // namespace stitch::fit
