#include "fit/src/model/shapes/family.h"

#include <fmt/format.h>

#include "fit/src/model/arrays/components.h"

namespace stitch::fit {
namespace {

struct FamilyIndex {
  std::map<std::string_view, const Family*> names;
  std::map<std::string_view, const Family*> hs3_types;
};

FamilyIndex& family_index() {
  static FamilyIndex index;
  return index;
}

}  // namespace

Family::Family(FamilyDefinition definition) : FamilyDefinition(std::move(definition)) {
  if (!signature.name.empty()) family_index().names.emplace(signature.name, this);
  for (const std::string_view type : hs3.types) family_index().hs3_types.emplace(type, this);
}

const std::map<std::string_view, const Family*>& Family::by_name() { return family_index().names; }

const std::map<std::string_view, const Family*>& Family::by_hs3_type() {
  return family_index().hs3_types;
}

DensityDescription Family::description(const std::vector<Quantity>& arguments) const {
  const std::size_t count = single_count();
  if (has_list() ? arguments.size() < count : arguments.size() != count) {
    throw ModelError(fmt::format("{}: it takes {} arguments, not {}", signature.name,
                                 signature.arguments.size(), arguments.size()));
  }
  const Argument& last = signature.arguments.back();
  std::vector<Quantity> listed = elements_of({arguments.begin() + count, arguments.end()});
  if (last.kind == Argument::kList && listed.empty()) {
    throw ModelError(fmt::format("{}: there are no {}", signature.name, last.name));
  }
  DensityDescription result{.kind = std::string(signature.name), .family = this};
  for (std::size_t i = 0; i < count; ++i) {
    const std::string_view name = signature.arguments[i].name;
    result.arguments.push_back(
        per_component(arguments[i], fmt::format("{}: '{}'", signature.name, name)));
    result.argument_names.emplace_back(name);
  }
  append_arguments(result, last.name, std::move(listed));
  return result;
}

Density Family::operator()(const std::vector<Quantity>& arguments) const {
  return make != nullptr ? make(description(arguments)) : make_curve(description(arguments), curve);
}

Density Hs3Shape::density() const {
  return family->hs3.read != nullptr ? family->hs3.read(values) : (*family)(values);
}

std::vector<detail::DensitySignature> detail::density_signatures() {
  return transformed(Family::by_name(), [](const auto& entry) { return entry.second->signature; });
}

Density detail::density_of_family(std::string_view name, const std::vector<Quantity>& arguments) {
  const auto found = Family::by_name().find(name);
  if (found != Family::by_name().end()) return (*found->second)(arguments);
  throw ModelError(fmt::format("there is no density named '{}'", name));
}

}  // namespace stitch::fit
