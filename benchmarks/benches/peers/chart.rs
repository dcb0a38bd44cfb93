//! Draws the main rows of a saved table as SVG.

use crate::Result;

const ROWS: [&str; 5] = [
    "Warm hit, 8 B, one task",
    "Warm hit, 1,000 rows as `Vec`",
    "Hit in Redis, near tier cold, 8 B",
    "Miss, 8 B",
    "Zipf, 1% writes, 2 processes, 1 million keys, full at first",
];
const AXIS: [&str; 7] = ["10 ns", "100 ns", "1 µs", "10 µs", "100 µs", "1 ms", "10 ms"];
const LEFT: f64 = 130.0;
const DECADE: f64 = 90.0;
const LINE: usize = 20;

/// Prints the chart of `table`, which is this program's output.
pub fn print(table: &str) -> Result {
    let lines: Vec<Vec<&str>> = table.lines().map(|line| line.split('|').map(str::trim).skip(1).collect()).collect();
    let (mut marks, mut y) = (Vec::new(), 2 * LINE);
    for name in ROWS {
        let cells: Vec<_> = lines.iter().filter(|cells| cells.len() > 3 && cells[0] == name).collect();
        let ours = cells.first().ok_or(format!("the table has no row `{name}`"))?[1];
        y += LINE * 3 / 2;
        marks.push(format!(r#"<text x="8" y="{y}" font-weight="bold">{}</text>"#, name.replace('`', "")));
        let peers = cells.iter().map(|cells| (cells[2], cells[3], "#9aa5b1"));
        for (who, time, colour) in [("cached-model", ours, "#1f6feb")].into_iter().chain(peers) {
            y += LINE;
            let width = (nanoseconds(time)?.log10() - 1.0) * DECADE;
            marks.push(format!(r#"<text x="{}" y="{y}" text-anchor="end">{who}</text>"#, LEFT - 8.0));
            marks.push(format!(r#"<rect x="{LEFT}" y="{}" width="{width:.0}" height="14" fill="{colour}"/>"#, y - 12));
            marks.push(format!(r#"<text x="{:.0}" y="{y}">{time}</text>"#, LEFT + width + 6.0));
        }
    }
    let height = y + LINE;
    println!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 780 {height}" font-family="sans-serif" font-size="13">"#
    );
    println!(r#"<rect width="100%" height="100%" fill="white"/>"#);
    println!(r#"<text x="8" y="{LINE}">Time per call, on a log scale. Shorter is faster.</text>"#);
    for (decade, label) in (0..).zip(AXIS) {
        let x = LEFT + f64::from(decade) * DECADE;
        println!(r##"<line x1="{x}" x2="{x}" y1="50" y2="{height}" stroke="#eaeef2"/>"##);
        println!(r##"<text x="{x}" y="44" text-anchor="middle" fill="#57606a">{label}</text>"##);
    }
    println!("{}\n</svg>", marks.join("\n"));
    Ok(())
}

fn nanoseconds(time: &str) -> Result<f64> {
    let mut words = time.split(' ');
    let number: f64 = words.next().unwrap_or_default().parse()?;
    let thousands = ["ns", "µs", "ms"].iter().position(|unit| words.clone().next() == Some(unit));
    Ok(number * 1000_f64.powi(thousands.ok_or("a time has no unit")? as i32))
}
