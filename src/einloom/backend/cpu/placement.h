#pragma once

// Linux may wake a worker on the core of the thread that woke it, above all in a virtual machine,
// and leave it queued there while other cores idle. That halves the speed of a pair of threads for
// as long as it lasts. So workers may run on every core that the caller may, except the caller's.

namespace einloom::cpu {

/// Called by a thread that is about to hand out tasks. Nearly free unless it has changed cores.
void keep_workers_off_this_core();

/// Called by a worker before it runs tasks. Nearly free after the first time.
void enlist_worker();

}  // namespace einloom::cpu
