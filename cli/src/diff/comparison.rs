//! Lining up the functions of several runs, and judging each.

use std::collections::BTreeMap;

use stacktick_profile::Unit;

use super::run::Run;
use super::statistics::{Design, Estimate, Judge, Reading, Spread};

pub struct Row<'a> {
    pub name: &'a str,
    pub own: Estimate,
    pub total: Estimate,
}

pub struct Comparison<'a> {
    /// Those before come first.
    pub runs: &'a [Run],
    pub design: Design,
    pub judge: Judge,
    pub whole: Estimate,
    /// The largest change of self weight first.
    pub rows: Vec<Row<'a>>,
}

impl<'a> Comparison<'a> {
    /// Values are amounts of the event's unit, or with `are_shares`, shares of each run's total.
    pub fn new(runs: &'a [Run], runs_before: usize, are_shares: bool) -> Self {
        let (before, after) = runs.split_at(runs_before);
        let sample_size = |side: &[Run]| {
            let totals = side.iter().map(|run| run.read_whole(are_shares));
            totals.map(|total| total.variance / total.value).sum::<f64>() / side.len() as f64
        };
        let sample_sizes = [before, after].map(sample_size);
        let spread = match runs.len() {
            2 if runs.iter().all(Run::has_times) => Spread::OverTime,
            2 => Spread::Unknown,
            _ => Spread::BetweenRuns,
        };
        let is_counted = runs.iter().all(|run| run.tree.total.is_counted());
        let counts = [before.len(), after.len()];
        let mut design = Design { runs: counts, sample_sizes, are_shares, is_counted, spread };

        let mut readings = BTreeMap::new();
        for (index, run) in runs.iter().enumerate() {
            for row in run.tree.totals() {
                let none = || [(); 2].map(|()| vec![Reading::default(); runs.len()]);
                let name = run.tree.labels[row.label].text.as_str();
                let [own, total] = readings.entry(name).or_insert_with(none);
                [own[index], total[index]] = run.read(&row, are_shares);
            }
        }
        if spread == Spread::Unknown && is_counted {
            let plain = Vec::from_iter(readings.values().map(|[own, _]| design.estimate(own)));
            design.spread = Spread::among_functions(plain.iter());
        }
        let mut rows: Vec<_> = readings
            .into_iter()
            .map(|(name, [own, total])| Row {
                name,
                own: design.estimate(&own),
                total: design.estimate(&total),
            })
            .collect();
        rows.sort_by(|a, b| {
            let size = |estimate: &Estimate| estimate.change().abs();
            size(&b.own).total_cmp(&size(&a.own)).then(size(&b.total).total_cmp(&size(&a.total)))
        });

        let totals: Vec<_> = runs.iter().map(|run| run.read_whole(are_shares)).collect();
        let whole = design.estimate(&totals);
        let judge = Judge::new(design, rows.iter().flat_map(Row::estimates).chain([&whole]));
        Self { runs, design, judge, whole, rows }
    }

    pub fn sides(&self) -> [&'a [Run]; 2] {
        self.runs.split_at(self.design.runs[0]).into()
    }

    pub fn unit(&self) -> Unit {
        self.runs[0].event.unit
    }

    /// A value as a share of the earlier total.
    pub fn relative(&self, value: f64) -> f64 {
        value / self.whole.before
    }

    /// The row's changes that are significant, as shares of the earlier total: self, then total.
    pub fn real_changes(&self, row: &Row) -> impl Iterator<Item = f64> {
        let real = row.estimates().filter(|estimate| self.judge.is_significant(estimate));
        real.map(|estimate| self.relative(estimate.change()))
    }

    pub fn has_real_change(&self) -> bool {
        self.rows.iter().any(|row| self.real_changes(row).next().is_some())
    }

    /// Whether the total changed, and as far as one can tell, every function with it.
    pub fn is_scaled_evenly(&self) -> bool {
        self.judge.is_significant(&self.whole)
            && !Self::new(self.runs, self.design.runs[0], true).has_real_change()
    }

    /// The functions that significantly grew by more than `share`, each with its growth.
    pub fn grown_beyond(&self, share: f64) -> Vec<(&'a str, f64)> {
        let growth = |row: &Row<'a>| Some((row.name, self.real_changes(row).find(|c| *c > share)?));
        self.rows.iter().filter_map(growth).collect()
    }
}

impl Row<'_> {
    /// A function that calls nothing makes one comparison, not two.
    pub fn estimates(&self) -> impl Iterator<Item = &Estimate> {
        let calls = (self.own.before, self.own.after) != (self.total.before, self.total.after);
        [&self.own].into_iter().chain(calls.then_some(&self.total))
    }
}
