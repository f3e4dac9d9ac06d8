#pragma once

#include <set>

#include "einloom/lower/lower.h"
#include "einloom/runtime/runtime.h"

namespace einloom {

/// Throws ValueError if a feed's name is none of `placeholders`.
void expect_known_feeds(const Feeds& feeds, const std::set<std::string>& placeholders);

/// The feed for `slot`, checked, and copied only if it isn't C-ordered or has another type.
Array prepare_feed(const FeedSlot& slot, const Feeds& feeds);

}  // namespace einloom
