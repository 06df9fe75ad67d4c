//! The pages that a client may ask for, and the forms of the answers.

use std::time::Duration;

use crate::model::allocations::Kind;

/// The length of a profile if the request names none, as in Go.
const DEFAULT_SECONDS: u64 = 30;
const MOST_SECONDS: u64 = 120;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Page {
    Metrics,
    /// A profile of the CPU time that the VMs use from now on, for this long.
    Profile(Duration),
    /// The profile of allocations, with this kind as the column to show first.
    Heap(Kind),
}

pub struct Response {
    pub status: &'static str,
    pub content_type: &'static str,
    pub body: Vec<u8>,
}

impl Response {
    pub fn metrics(page: String) -> Self {
        let content_type = "text/plain; version=0.0.4; charset=utf-8";
        Self { status: "200 OK", content_type, body: page.into() }
    }

    pub fn pprof(body: Vec<u8>) -> Self {
        Self { status: "200 OK", content_type: "application/octet-stream", body }
    }

    pub fn refusal(status: &'static str, reason: &str) -> Self {
        let content_type = "text/plain; charset=utf-8";
        Self { status, content_type, body: format!("{reason}\n").into() }
    }
}

impl Page {
    /// Finds the page at a path with its query.
    pub fn at(target: &str, has_profiles: bool) -> Result<Self, Response> {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let missing = |reason| Err(Response::refusal("404 Not Found", reason));
        match path {
            "/metrics" => Ok(Self::Metrics),
            _ if !path.starts_with("/debug/pprof") => missing("The metrics are at /metrics."),
            _ if !has_profiles => missing("Profiles are off: start vmtrace serve with --profiles."),
            "/debug/pprof/profile" => Ok(Self::Profile(length(query)?)),
            "/debug/pprof/heap" | "/debug/pprof/allocs" if seconds(query).is_some() => {
                let reason =
                    "This profile takes no seconds: fetch two, and give one to pprof -base.";
                Err(Response::refusal("400 Bad Request", reason))
            }
            "/debug/pprof/heap" => Ok(Self::Heap(Kind::Live)),
            "/debug/pprof/allocs" => Ok(Self::Heap(Kind::Alloc)),
            _ => {
                missing("The profiles under /debug/pprof/ are profile?seconds=N, heap and allocs.")
            }
        }
    }
}

fn seconds(query: &str) -> Option<&str> {
    query.split('&').find_map(|pair| pair.strip_prefix("seconds="))
}

fn length(query: &str) -> Result<Duration, Response> {
    let seconds = seconds(query).map_or(Some(DEFAULT_SECONDS), |text| text.parse().ok());
    seconds.filter(|it| (1..=MOST_SECONDS).contains(it)).map(Duration::from_secs).ok_or_else(|| {
        let reason = format!("seconds must be a whole number from 1 to {MOST_SECONDS}.");
        Response::refusal("400 Bad Request", &reason)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_length_of_a_profile_is_bounded() {
        let page = |query| {
            Page::at(&format!("/debug/pprof/profile{query}"), true)
                .map_err(|refusal| refusal.status)
        };
        for (query, seconds) in [("", 30), ("?seconds=1", 1), ("?debug=0&seconds=120", 120)] {
            assert_eq!(page(query), Ok(Page::Profile(Duration::from_secs(seconds))));
        }
        for query in ["?seconds=", "?seconds=0", "?seconds=121", "?seconds=-1", "?seconds=1e99"] {
            assert_eq!(page(query), Err("400 Bad Request"));
        }
    }
}
