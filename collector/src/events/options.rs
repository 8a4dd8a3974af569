//! The options that choose and tune events.

#[derive(Clone, Debug, Default, PartialEq)]
pub struct EventOptions {}

impl EventOptions {
    pub(crate) const NAMES: &str = "event";

    /// Gives `None` for another's option. An error is the cure for a bad value.
    pub(crate) fn set(&mut self, name: &str, text: &str) -> Option<Result<(), String>> {
        (name == "event")
            .then(|| (text == "cpu").then_some(()).ok_or("the only event is cpu".into()))
    }

    /// Whether the options that were set fit together.
    pub(crate) fn check(&self) -> Result<(), String> {
        Ok(())
    }

    pub(crate) fn encode(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }
}
