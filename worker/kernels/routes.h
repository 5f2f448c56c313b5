// A batch's tokens, sorted by the expert that they chose. Without experts, all have the first.
#pragma once

#include <vector>

#include "ggml_interface.h"

namespace nightmill {

class Routes {
 public:
  // Some tokens of one expert, few enough for their inputs to stay in the second cache.
  struct Group {
    int expert, first, count;
  };
  struct Route {
    int token, place;  // among the token's choices
  };
  struct Choice {
    int expert, route;  // The expert is negative in a place that is left empty.
    float share;
  };

  // Returns the most groups that `sort` can make.
  int reserve(int experts, int routes, int group_size);
  void sort(const ggml::Tensor* chosen, const ggml::Tensor* shares, int experts, int tokens, int group_size);

  std::vector<Route> routes;    // by expert
  std::vector<Choice> choices;  // by token, and then by place
  std::vector<Group> groups;    // the largest first, so that no thread is left with a long task at the end

 private:
  std::vector<int> ends_;
};

}  // namespace nightmill
