//! What happens when something fails. `--nocapture` prints the rows of the table in docs/guarantees.md.

mod commits;
mod failover;
mod loopholes;
mod memcached;
mod outage;
mod processes;
mod redis;
