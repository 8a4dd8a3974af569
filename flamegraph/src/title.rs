//! What a graph is called.

use stacktick_profile::Profile;
use stacktick_profile::query::escape_for_terminal;

/// The command that was recorded, as far as the profile knows it.
pub(crate) fn title(profile: &Profile) -> String {
    let first = profile.processes.rows().first();
    let command = first.map(|process| process.command.join(" ")).filter(|text| !text.is_empty());
    let name = first.map(|process| process.name.clone()).filter(|text| !text.is_empty());
    escape_for_terminal(command.or(name).as_deref().unwrap_or("Profile")).into_owned()
}
