//! When to try again: exponential back-off with jitter, unless the server names a time.

use std::time::{Duration, Instant, SystemTime};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A server's mistake must not stop a follower for good.
const LONGEST_REQUESTED_PAUSE: Duration = Duration::from_secs(3600);

pub struct Retry {
    started: Instant,
    /// `None` for ever.
    patience: Option<Duration>,
    backoff: Duration,
}

impl Retry {
    pub fn new(patience: Option<Duration>) -> Self {
        Self { started: Instant::now(), patience, backoff: FIRST_PAUSE }
    }

    /// `None` when it is time to give up.
    pub fn next_pause(&mut self, requested: Option<Duration>) -> Option<Duration> {
        // Without jitter, a fleet would come back to a restarted server all at once.
        let own = self.backoff.mul_f64(0.5 + fastrand::f64() / 2.0);
        self.backoff = (2 * self.backoff).min(LONGEST_PAUSE);
        let requested = requested.unwrap_or_default().min(LONGEST_REQUESTED_PAUSE);
        let left = self.patience.unwrap_or(Duration::MAX).saturating_sub(self.started.elapsed());
        (requested < left).then(|| own.max(requested).min(left))
    }
}

/// A `Retry-After` header holds seconds or a date.
pub fn parse_retry_after(text: &str, now: SystemTime) -> Option<Duration> {
    match text.trim().parse() {
        Ok(seconds) => Some(Duration::from_secs(seconds)),
        Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(now).ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_a_limit_and_differ_between_senders() {
        let pauses = || {
            let mut retry = Retry::new(None);
            [(); 9].map(|()| retry.next_pause(None).unwrap().as_secs_f64())
        };
        for (pause, most) in pauses().into_iter().zip([0.5, 1., 2., 4., 8., 16., 30., 30., 30.]) {
            assert!((most / 2.0..=most).contains(&pause), "{pause} s instead of up to {most} s");
        }
        assert_ne!(pauses(), pauses());
    }

    #[test]
    fn a_requested_pause_is_never_cut_short_to_fit_the_patience() {
        let (minute, day) = (Duration::from_secs(60), Duration::from_secs(86_400));
        assert_eq!(Retry::new(Some(day)).next_pause(Some(minute)), Some(minute));
        assert_eq!(Retry::new(Some(minute / 2)).next_pause(Some(minute)), None);
        assert_eq!(Retry::new(None).next_pause(Some(day)), Some(60 * minute));
        assert_eq!(Retry::new(Some(Duration::ZERO)).next_pause(None), None);
    }

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let seconds = |text| parse_retry_after(text, SystemTime::UNIX_EPOCH).map(|d| d.as_secs());
        assert_eq!(seconds("7"), Some(7));
        assert_eq!(seconds("Thu, 01 Jan 1970 00:01:30 GMT"), Some(90));
        assert_eq!(seconds("soon"), None);
    }
}
