//! Which walker a JVM gets.

use stacktick_protocol::WalkerChoice;
use stacktick_sys::with_std::*;

/// Before this release its AsyncGetCallTrace could hang.
const OPENJ9_WITH_ASGCT: (u32, u32) = (0, 61);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Vm,
    Asgct,
    Jvmti,
}

#[derive(Clone, Copy)]
pub struct OpenJ9 {
    /// A development build has none.
    release: Option<(u32, u32)>,
    /// Not under `-Xrs`, where its AsyncGetCallTrace fails an assertion.
    handles_faults: bool,
}

impl OpenJ9 {
    /// From `java.vm.name`, and `java.vm.version`: `openj9-0.48.0`, or `25+36-openj9-0.55.0`.
    pub fn recognise(name: &str, version: &str, handles_faults: bool) -> Option<Self> {
        let release = || {
            let mut numbers = version.split_once("openj9-")?.1.split(['.', '-']);
            Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
        };
        (name.contains("OpenJ9") || name.contains("IBM J9"))
            .then(|| Self { release: release(), handles_faults })
    }
}

pub struct Offer<'a> {
    /// Why our own walker cannot be used.
    pub refusal: Option<&'a str>,
    pub has_asgct: bool,
    /// For HotSpot's.
    pub trusts_asgct: bool,
    pub openj9: Option<OpenJ9>,
}

impl Offer<'_> {
    /// With a warning, if it is not the best or not what was asked for.
    pub fn choose(&self, choice: WalkerChoice) -> (Way, Option<String>) {
        const BIAS: &str = "Java stacks come from JVMTI, and are safepoint-biased: each is taken \
                            at its thread's next safepoint, a millisecond or more after the sample";
        let against_asgct = match self.openj9 {
            _ if !self.has_asgct => Some("this JVM has no AsyncGetCallTrace"),
            Some(vm) if !vm.handles_faults => Some("OpenJ9's AsyncGetCallTrace fails under -Xrs"),
            Some(vm) if vm.release < Some(OPENJ9_WITH_ASGCT) && choice != WalkerChoice::Asgct => {
                Some("OpenJ9's AsyncGetCallTrace could hang before 0.61")
            }
            None if !self.trusts_asgct && choice != WalkerChoice::Asgct => {
                Some("HotSpot's AsyncGetCallTrace can crash on this CPU")
            }
            _ => None,
        };
        match (choice, self.refusal, against_asgct) {
            (WalkerChoice::Jvmti, ..) => (Way::Jvmti, Some(BIAS.into())),
            (WalkerChoice::Auto | WalkerChoice::Vm, None, _) => (Way::Vm, None),
            (.., Some(cause)) => (Way::Jvmti, Some(format!("{BIAS}; {cause}"))),
            (WalkerChoice::Asgct, ..) => (Way::Asgct, None),
            (_, Some(cause), None) => {
                let fact = "Java stacks come from AsyncGetCallTrace, which loses more of them";
                (Way::Asgct, Some(format!("{fact}, as {cause}")))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn way(version: &str, handles_faults: bool, choice: WalkerChoice) -> Way {
        let openj9 = OpenJ9::recognise("Eclipse OpenJ9 VM", version, handles_faults);
        Offer { refusal: Some("it is not HotSpot"), has_asgct: true, trusts_asgct: true, openj9 }
            .choose(choice)
            .0
    }

    #[test]
    fn an_asgct_that_can_crash_is_used_only_when_asked_for() {
        let offer = Offer {
            refusal: Some("it is new"),
            has_asgct: true,
            trusts_asgct: false,
            openj9: None,
        };
        let ways = [WalkerChoice::Auto, WalkerChoice::Vm, WalkerChoice::Asgct]
            .map(|it| offer.choose(it).0);
        assert_eq!(ways, [Way::Jvmti, Way::Jvmti, Way::Asgct]);
    }

    #[test]
    fn openj9_is_asked_through_jvmti_unless_its_asgct_is_known_to_be_safe() {
        for (version, expected) in [
            ("openj9-0.9.0", Way::Jvmti),
            ("25+36-openj9-0.60.0", Way::Jvmti),
            ("master-724852a5d3", Way::Jvmti),
            ("21.0.12+7-openj9-0.61.0-m1", Way::Asgct),
            ("openj9-1.0.0", Way::Asgct),
        ] {
            assert_eq!(way(version, true, WalkerChoice::Auto), expected, "{version}");
            assert_eq!(way(version, true, WalkerChoice::Asgct), Way::Asgct, "{version}");
            assert_eq!(way(version, false, WalkerChoice::Asgct), Way::Jvmti, "{version}");
        }
        assert!(OpenJ9::recognise("OpenJDK 64-Bit Server VM", "25+36", true).is_none());
    }
}
