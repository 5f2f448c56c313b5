#include "routes.h"

#include <algorithm>

#include "strips.h"

namespace nightmill {

int Routes::reserve(int experts, int route_count, int group_size) {
  const int most_groups = std::min(route_count, experts + (route_count - 1) / group_size);
  routes.reserve(route_count);
  choices.reserve(route_count);
  groups.reserve(most_groups);
  ends_.reserve(experts + 1);
  return most_groups;
}

// It runs on ggml's threads, where an exception could not be caught, so it stays within what `reserve` allocated.
void Routes::sort(const ggml::Tensor* chosen, const ggml::Tensor* shares, int experts, int tokens, int group_size) {
  const int places = chosen ? chosen->ne[0] : 1;
  choices.resize(tokens * places);
  ends_.assign(experts + 1, 0);
  for (int token = 0; token < tokens; token++) {
    for (int place = 0; place < places; place++) {
      const int expert = chosen ? chosen->row<int32_t>(token)[place] : 0;
      choices[token * places + place] = {expert, 0, shares ? *shares->row<float>(place, token) : 1};
      if (expert >= 0) ends_[expert + 1]++;
    }
  }
  groups.clear();
  for (int expert = 0; expert < experts; expert++) {
    const int count = ends_[expert + 1], first = ends_[expert];
    ends_[expert + 1] += first;
    const int even_size = count ? round_up(ceil_div(count, ceil_div(count, group_size)), kTileTokens) : 0;
    for (int done = 0; done < count; done += even_size)
      groups.push_back({expert, first + done, std::min(even_size, count - done)});
  }
  std::sort(groups.begin(), groups.end(), [](Group a, Group b) { return a.count > b.count; });
  routes.resize(ends_[experts]);
  for (int token = 0; token < tokens; token++) {
    for (int place = 0; place < places; place++) {
      Choice& choice = choices[token * places + place];
      if (choice.expert < 0) continue;
      choice.route = ends_[choice.expert]++;
      routes[choice.route] = {token, place};
    }
  }
}

}  // namespace nightmill
