//! Markdown tables.

use crate::race::{Record, fastest, median};

pub fn print_header(columns: &[&str]) {
    println!("\n| {} |\n|{}", columns.join(" | "), " --- |".repeat(columns.len()));
}

/// Three digits, in a unit that suits them.
pub fn duration(seconds: f64) -> String {
    let (scale, unit) = [(1.0, "s"), (1e3, "ms"), (1e6, "µs")]
        .into_iter()
        .find(|(scale, _)| seconds * scale >= 1.0)
        .unwrap_or((1e9, "ns"));
    let number = seconds * scale;
    let decimals = (2.0 - number.log10().floor()) as usize;
    format!("{number:.decimals$} {unit}")
}

/// Rows that hold thalweg against a peer, and below them every entrant's time.
pub(crate) struct Comparison {
    details: Vec<String>,
}

impl Comparison {
    pub fn begin() -> Self {
        print_header(&["Work", "Against", "thalweg", "Peer", "Times as fast (min to max)"]);
        Self { details: Vec::new() }
    }

    /// Compares the fastest of each side, round by round.
    pub fn row(&mut self, work: &str, ours: &[Record], peers: &[Record]) {
        for record in ours.iter().chain(peers) {
            let (name, note) = (&record.name, &record.laps[0].note);
            let line = format!("| {work} | {name} | {} | {note} |", duration(record.seconds()));
            if !self.details.contains(&line) {
                self.details.push(line);
            }
        }

        let (ours, peer) = (fastest(ours), fastest(peers));
        let ratios =
            ours.laps.iter().zip(&peer.laps).map(|(ours, peer)| peer.seconds / ours.seconds);
        let ratio = median(ratios.clone());
        let min = ratios.clone().fold(f64::INFINITY, f64::min);
        let max = ratios.fold(0.0, f64::max);
        println!(
            "| {work} | {} | {} | {} | {ratio:.2}× ({min:.2} to {max:.2}) |",
            peer.name,
            duration(ours.seconds()),
            duration(peer.seconds()),
        );
    }

    pub fn finish(self) {
        print_header(&["Work", "Entrant", "Median time", "Note"]);
        println!("{}", self.details.join("\n"));
    }
}
