//! Takes secrets out of text before it is shown or stored.

use crate::model::Secret;

const MASK: &str = "[redacted]";
/// Masking a shorter value would shred ordinary words and numbers.
const SHORTEST_SECRET: usize = 4;

#[derive(Clone, Default)]
pub struct Redactor {
    secrets: Vec<Secret>,
}

impl Redactor {
    pub fn learn(&mut self, secrets: impl IntoIterator<Item = Secret>) {
        for secret in secrets {
            let lines = secret.expose().lines().map(str::trim).filter(|line| line.len() >= SHORTEST_SECRET);
            self.secrets.extend(lines.map(Secret::new));
        }
        // A secret that contains another must go first.
        self.secrets.sort_by(|a, b| (b.expose().len(), b.expose()).cmp(&(a.expose().len(), a.expose())));
        self.secrets.dedup();
    }

    pub fn hide_secrets(&self, text: &str) -> String {
        self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret.expose(), MASK))
    }
}
