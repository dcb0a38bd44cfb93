//! cached-model timed beside its peers, on servers that this program starts.
//!
//! `cargo bench -p cached-model-benchmarks` prints a Markdown table. Words after `--` choose the
//! rows whose names contain any of them: `-- "warm hit" zipf`. `-- --chart TABLE.md` prints an
//! SVG chart of a saved table, and `-- --memory keys`, `writes` or `update` the memory used by a long run.

mod bench;
mod chart;
mod fixture;
mod memory;
mod network;
mod peers;
mod report;
mod rows;
mod tables;
mod timing;
mod zipf;

use std::env;

use bench::Bench;

/// Set-up may fail. A failure inside a measured loop panics, so it can never pass for speed.
type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[tokio::main]
async fn main() -> Result {
    let mut args: Vec<String> = env::args().skip(1).collect();
    if let [flag, database_url, redis_url] = args.as_slice()
        && flag == zipf::worker::FLAG
    {
        return zipf::worker::serve(database_url, redis_url).await;
    }

    if let [flag, table, ..] = args.as_slice()
        && flag == "--chart"
    {
        return chart::print(&std::fs::read_to_string(table)?);
    }

    if let [flag, name, ..] = args.as_slice()
        && flag == "--memory"
    {
        return memory::print(name).await;
    }

    // Cargo adds `--bench`.
    args.retain(|arg| !arg.starts_with("--"));
    let bench = Bench::new(&args)?;
    if network::round_trip().is_some() {
        return rows::run_at_a_distance(&bench).await;
    }
    report::print_header();
    rows::run(&bench).await?;
    network::rerun_at_each_distance(&args)?;
    report::print_legend();
    Ok(())
}
