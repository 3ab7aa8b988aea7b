//! What is evaluated once, what is kept, and whose is evicted.

use super::*;
use crate::Verdict;
use crate::limits::CHECKPOINT_SPACING;

const KINDS: [Memory; 3] = [Memory::Whole, Memory::SlidingWindow, Memory::Recurrent];

impl Rig {
    /// How many of the prompt's tokens needed no evaluation.
    fn cached(&mut self, parts: &[&[Token]]) -> usize {
        let events = self.submit(parts.concat(), |request| request.max_tokens = 1);
        self.usage(events).cached_tokens
    }
}

/// A different one for each number below 4,096.
fn text(number: Token, length: usize) -> Vec<Token> {
    [number / 256, number / 16 % 16, number % 16].into_iter().cycle().take(length).collect()
}

#[test]
fn a_prefix_is_reused_only_with_the_same_owner_and_steering() {
    // With one slot, all but the last are found in the store.
    for slots in [1, 4] {
        let mut rig = Rig::new(slots);
        let mut cached = |owner, push: Option<f32>, cache: bool| {
            rig.owner = Some(owner);
            let events = rig.submit(vec![1; 10], |request| {
                (request.cache, request.max_tokens) = (cache, 1);
                push.into_iter().for_each(|push| with_stage(Needy::steering(push))(request));
            });
            rig.usage(events).cached_tokens
        };
        let kinds = [("a", None), ("b", None), ("a", Some(1.0)), ("a", Some(2.0))];
        assert_eq!(kinds.map(|(owner, push)| cached(owner, push, true)), [0; 4]);
        assert_eq!(kinds.map(|(owner, push)| cached(owner, push, true)), [9; 4]);
        assert_eq!(cached("a", None, false), 0);
    }
}

#[test]
fn samples_share_one_evaluation_of_their_prompt_even_without_the_cache() {
    for (memory, slots) in KINDS.into_iter().flat_map(|kind| [1, 2, 3, 8].map(|n| (kind, n))) {
        let mut rig = Rig::with(slots, memory, slots * WINDOW, ROOMY);
        let sample = |request: &mut Request| (request.cache, request.max_tokens) = (false, 1);
        let samples: Vec<_> = (0..5).map(|_| rig.submit_sample(vec![1; 900], sample)).collect();
        let cached: usize = samples.into_iter().map(|events| rig.usage(events).cached_tokens).sum();
        assert_eq!((cached, rig.backend().evaluated), (4 * 899, 900 + 4), "{memory:?}");
    }
}

#[test]
fn forks_share_their_cells_so_more_of_them_run_than_would_fit_apart() {
    let mut rig = Rig::with(4, Memory::Whole, WINDOW, 0);
    let _samples: Vec<_> = (0..4).map(|_| rig.submit_sample(vec![1; 1500], |_| {})).collect();
    assert!((0..10).any(|_| rig.pass().len() == 4));
    assert!(rig.backend().cells_in_use() < 1510 && rig.backend().restored == 0);
}

#[test]
fn far_more_chats_than_slots_find_their_history_and_store_their_system_prompt_once() {
    let (mut rig, system) = (Rig::new(4), [15; 300]);
    for turn in 0..3 {
        for chat in 0..300 {
            let cached = rig.cached(&[&system, &text(chat, 20 * (turn + 1))]);
            assert!(turn == 0 || cached == 300 + 20 * turn, "chat {chat}, turn {turn}: {cached}");
        }
    }
    let bytes = rig.scheduler.cache.bytes().load(std::sync::atomic::Ordering::Relaxed);
    assert!(bytes < 300 * 80 * TOKEN_BYTES, "{bytes}");
}

#[test]
fn a_next_turn_reuses_its_prompt_however_long_the_reply_that_it_drops() {
    // The last tokens of a prompt open the reply, and the next turn spells them differently.
    for (memory, expected) in KINDS.into_iter().zip([97, 91, 91]) {
        let mut rig = Rig::with(2, memory, 2 * WINDOW, ROOMY);
        let events = rig.submit(vec![1; 100], |request| request.max_tokens = 1500);
        rig.usage(events);
        assert_eq!(rig.cached(&[&[1; 97], &[2; 5]]), expected, "{memory:?}");
    }
}

#[test]
fn a_model_with_checkpoints_learns_where_chats_part_and_keeps_each_ones_end() {
    let (mut rig, system) = (Rig::with(1, Memory::Recurrent, WINDOW, ROOMY), [15; 100]);
    let firsts = [0x100, 0x200, 0x300].map(|chat| rig.cached(&[&system, &text(chat, 50)]));
    let seconds = [0x100, 0x200, 0x300].map(|chat| rig.cached(&[&system, &text(chat, 90)]));
    assert_eq!((firsts, seconds), ([0, 0, 100], [150; 3]));
}

#[test]
fn a_rewind_goes_back_to_a_checkpoint_and_not_to_the_start() {
    /// Takes 30 tokens back at the 1,000th, and again at the 1,030th that it is given.
    struct Regrets(usize);
    impl Stage for Regrets {
        fn step<'a>(&'a mut self, _: &'a mut Logits) -> Work<'a, ()> {
            Work::done(())
        }

        fn accept(&mut self, _: Token) -> Work<'_, Verdict> {
            self.0 += 1;
            let regrets = [1000, 1030].contains(&self.0);
            Work::done(if regrets { Verdict::Rewind(30) } else { Verdict::Proceed { hold: 60 } })
        }
    }
    for memory in KINDS {
        let mut rig = Rig::with(1, memory, WINDOW, ROOMY);
        let events = rig.submit(vec![1; 500], |request| {
            with_stage(Regrets(0))(request);
            (request.max_tokens, request.cache) = (1100, false);
        });
        rig.usage(events);
        let again = rig.backend().evaluated - (500 + 1100 + 2 * 30 - 1);
        assert!(again <= CHECKPOINT_SPACING, "{memory:?}: {again}");
    }
}

#[test]
fn the_conversation_that_was_used_longest_ago_is_evicted() {
    // Beside the slot's 200 tokens, the store has room for three more conversations.
    let mut rig = Rig::with(1, Memory::Whole, WINDOW, 850);
    let mut cached = |chat| rig.cached(&[&[chat; 200]]);
    assert_eq!([1, 2, 3, 4, 1, 5].map(&mut cached), [0, 0, 0, 0, 199, 0]);
    assert_eq!([1, 4, 2].map(&mut cached), [199, 199, 0]);
}

#[test]
fn one_owner_cannot_evict_another_that_holds_less() {
    let mut rig = Rig::with(2, Memory::Whole, 2 * WINDOW, 2000);
    rig.owner = Some("modest");
    rig.cached(&[&[1; 300]]);
    rig.owner = Some("greedy");
    (0..50).for_each(|chat| _ = rig.cached(&[&text(chat * 64, 400)]));
    assert!(rig.cached(&[&text(0, 400)]) < 3);
    rig.owner = Some("modest");
    assert_eq!(rig.cached(&[&[1; 300]]), 299);
}

#[test]
fn an_edit_to_a_conversation_that_fills_the_whole_cache_keeps_its_start() {
    let mut rig = Rig::with(4, Memory::Whole, WINDOW, 0);
    rig.cached(&[&[1; WINDOW - 1]]);
    assert_eq!(rig.cached(&[&[1; 1500], &[2; 499]]), 1500);
}

#[test]
fn the_store_gives_way_when_others_have_taken_the_machines_memory() {
    for (free_memory, expected) in [(usize::MAX / 2, 199), (0, 0)] {
        let mut rig = Rig::new(1);
        rig.backend().free_memory = Some(free_memory);
        assert_eq!([1, 2, 1].map(|chat| rig.cached(&[&[chat; 200]])), [0, 0, expected]);
    }
}

#[test]
fn a_conversation_of_many_turns_keeps_getting_checkpoints() {
    let mut rig = Rig::with(1, Memory::Recurrent, WINDOW, ROOMY);
    for turn in 1..45 {
        let cached = rig.cached(&[&vec![1; 40 * turn], &[2; 3]]);
        assert!(cached + 46 >= 40 * turn, "turn {turn}: {cached}");
    }
}
