//! Rows of Markdown that give each figure's median and range over the rounds.

pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
}

fn number(value: f64) -> String {
    let decimals = [100.0, 10.0].iter().take_while(|&&limit| value.abs() < limit).count();
    format!("{value:.decimals$}")
}

/// The range is the whole one for a few rounds, and the middle half for many.
pub fn spread(values: &[f64]) -> String {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let cut = if sorted.len() > 10 { sorted.len() / 4 } else { 0 };
    format!(
        "{} ({} to {})",
        number(median(values)),
        number(sorted[cut]),
        number(sorted[sorted.len() - 1 - cut])
    )
}

pub fn heading(columns: &[&str]) {
    println!("| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

pub fn comparison_heading() {
    heading(&["Measure", "stacktick", "async-profiler", "Ratio"]);
}

/// Each pair is ours and the peer's, from one round.
pub fn comparison(measure: &str, pairs: impl IntoIterator<Item = (f64, f64)>) {
    let (ours, theirs): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
    let ratios: Vec<_> = ours.iter().zip(&theirs).map(|(ours, theirs)| ours / theirs).collect();
    println!("| {measure} | {} | {} | {} |", spread(&ours), spread(&theirs), spread(&ratios));
}
