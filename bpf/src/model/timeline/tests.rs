use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn event(at: u64, coroutine: u64, what: What) -> Event {
    Event { at, worker: 0, process: 1, coroutine, what }
}

fn call(start: u64) -> What {
    What::Call { start, function: Rc::new(Identity::named("f")), ending: Ending::Return }
}

fn switch(from: u64, why: Switch) -> What {
    What::Switch { from, why, body: None }
}

fn timeline(events: Vec<Event>) -> Timeline {
    let workers = vec![Worker { vm: 0, os_pid: 1 }];
    Timeline { span: 100..1000, events, workers, ..Timeline::default() }
}

fn outline(track: &Track<'_>) -> Vec<String> {
    let name = |content: Content<'_>| match content {
        Content::Event(_) => "event".into(),
        Content::Wait(wait) => format!("{wait:?}"),
        Content::Run(track) => format!("run {track}"),
    };
    let line =
        |slice: &Slice<'_>| format!("{} {}..{}", name(slice.content), slice.start, slice.end);
    track.slices.iter().map(line).collect()
}

#[test]
fn waits_lie_inside_their_call_and_what_began_earlier_is_drawn_from_the_start() {
    let timeline = timeline(vec![
        event(200, 2, switch(1, Switch::Resume)),
        event(300, 2, What::Unscheduled(Some(Wait::Sleep))),
        event(500, 2, What::Scheduled { waited_ns: 50, name: None }),
        event(600, 2, call(250)),
        event(700, 1, switch(2, Switch::Yield)),
    ]);
    let tracks = Tracks::of(&timeline);
    let [worker, main, other] = [0, 1, 2].map(|index| outline(&tracks.all[index]));
    assert_eq!(worker, ["run 1 100..199", "run 2 200..299", "run 2 500..699", "run 1 700..999"]);
    assert_eq!(main, ["Resuming 200..699"]);
    assert_eq!(
        other,
        [
            "Yielded 100..199",
            "event 250..599",
            "Sleep 300..449",
            "Worker 450..499",
            "Yielded 700..999"
        ]
    );
}

#[test]
fn a_wait_whose_end_was_lost_ends_where_the_loss_begins() {
    let timeline = timeline(vec![
        event(200, 1, What::Unscheduled(Some(Wait::Receive))),
        event(800, 0, What::Lost { start: 300, count: 9 }),
        event(900, 1, call(850)),
    ]);
    let tracks = Tracks::of(&timeline);
    assert_eq!(outline(&tracks.all[0]), ["run 1 100..199", "event 300..799", "run 1 800..999"]);
    assert_eq!(outline(&tracks.all[1]), ["Receive 200..299", "event 850..899"]);
}

fn any_what() -> impl Strategy<Value = What> {
    let why = prop::sample::select(vec![Switch::Resume, Switch::Yield, Switch::End]);
    prop_oneof![
        (0..1000u64).prop_map(call),
        (1..4u64, why).prop_map(|(from, why)| switch(from, why)),
        (0..500u64).prop_map(|waited_ns| What::Scheduled { waited_ns, name: None }),
        Just(What::Unscheduled(Some(Wait::Sleep))),
        Just(What::Send { message: 1, to: 1, bytes: 0 }),
        (0..1000u64).prop_map(|start| What::Lost { start, count: 1 }),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
    #[test]
    fn slices_nest_whatever_the_events(events in prop::collection::vec((100..1000u64, 0..4u64, any_what()), 0..40)) {
        let mut events: Vec<_> = events.into_iter().map(|(at, id, what)| event(at, id, what)).collect();
        events.sort_by_key(|event| event.at);
        let timeline = timeline(events);
        for track in Tracks::of(&timeline).all {
            for (index, outer) in track.slices.iter().enumerate() {
                prop_assert!(100 <= outer.start && outer.start <= outer.end && outer.end <= 1000);
                for later in &track.slices[index + 1..] {
                    prop_assert!(later.start >= outer.end || later.end < outer.end);
                }
            }
        }
    }

    #[test]
    fn a_window_has_every_event_of_its_span(
        gaps in prop::collection::vec(1..20u64, 0..60),
        most in 1..40usize,
        length in prop::option::of(1..300u64),
    ) {
        let times: Vec<_> = gaps.iter().scan(0, |at, gap| { *at += gap; Some(*at) }).collect();
        let mut window = Window::new(most, length);
        times.iter().for_each(|at| window.add(event(*at, 1, call(*at))));
        let (span, kept) = window.finish(0..times.last().map_or(0, |last| last + 1));
        let kept: Vec<_> = kept.iter().map(|event| event.at).collect();
        prop_assert!(kept.len() <= most && span.end - span.start <= length.unwrap_or(u64::MAX));
        prop_assert!(times.iter().all(|at| kept.contains(at) || *at <= span.start || *at >= span.end));
    }
}
