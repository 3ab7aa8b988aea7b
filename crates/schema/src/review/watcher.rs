//! Reads JSON that the mask let through, byte by byte, and judges each undecided value as it ends.

use std::rc::Rc;

use logitbox_sdk::prelude::*;
use logitbox_sdk::serde_json;

use super::arrays;
use super::fault::{Fault, Remedy};
use super::validator::Validator;
use crate::document::{Kind, Name, Terms, pointer_step};
use crate::layout::{Body, Layout, Layouts};
use crate::shape::Check;

pub struct Judge {
    pub layouts: Layouts,
    pub validator: Validator,
    pub root: Terms,
}

/// A copy is cheap, so one is kept for each token.
#[derive(Clone, Default)]
pub struct Watcher {
    /// The values that have begun and not ended, the outermost first.
    open: Vec<Open>,
    /// Where the name that is being written began.
    name_start: Option<usize>,
    is_escaped: bool,
}

#[derive(Clone)]
struct Open {
    kind: Kind,
    start: usize,
    /// The layouts that the value can still have.
    live: Vec<Rc<Layout>>,
    /// Where a layout was ruled out that the mask still follows.
    doubt_from: Option<usize>,
    /// The items or properties that have ended.
    count: usize,
    /// The comma before the current one, or where it would stand. `None` once that one has ended.
    gap: Option<usize>,
    name: Option<Name>,
}

/// An error that no other text would mend, or a value that must be written again.
pub type Judged = Result<Option<Fault>>;

impl Open {
    fn doubt_start(&self, text: &[u8]) -> Option<usize> {
        let check = self.live.iter().map(|layout| layout.check).max().unwrap_or(Check::None);
        check.start_in(&text[self.start..]).map(|offset| self.start + offset).or(self.doubt_from)
    }

    fn needs_distinct_names(&self) -> bool {
        self.live.iter().any(
            |layout| matches!(&layout.body, Body::Object(all) if all.counts_on_distinct_names()),
        )
    }

    /// What a layout of this value asks of the part that is being written.
    fn part(&self, layout: &Layout, layouts: &Layouts) -> Terms {
        match (&layout.body, &self.name) {
            (Body::Array(array), _) => array.item(self.count).clone(),
            (Body::Object(all), Some(name)) => all.object.member(name, layouts.document()),
            _ => Terms::new(),
        }
    }
}

impl Watcher {
    /// Where each undecided value begins, the outermost first.
    pub fn undecided(&self, text: &[u8]) -> impl Iterator<Item = usize> {
        let name =
            self.name_start.filter(|_| self.open.last().is_some_and(Open::needs_distinct_names));
        let values = self.open.iter().flat_map(|open| {
            let judges_items = open.live.iter().any(|layout| arrays::judges_items(layout));
            [open.doubt_start(text), open.gap.filter(|_| judges_items)]
        });
        values.flatten().chain(name)
    }

    pub fn is_in_string(&self) -> bool {
        self.open.last().is_some_and(|open| open.kind == Kind::String)
    }

    /// Takes the last byte of `text`.
    pub fn read(&mut self, text: &[u8], judge: &mut Judge) -> Judged {
        let (at, byte) = (text.len() - 1, text[text.len() - 1]);
        if self.name_start.is_some() || self.is_in_string() {
            let is_closing = byte == b'"' && !self.is_escaped;
            self.is_escaped = byte == b'\\' && !self.is_escaped;
            return match self.name_start.take_if(|_| is_closing) {
                Some(start) => self.end_name(text, start),
                None if is_closing => self.end_value(text, judge),
                None => Ok(None),
            };
        }
        if b",]}".contains(&byte)
            && let Some(fault) = self.end_bare_value(&text[..at], judge)?
        {
            return Ok(Some(fault));
        }
        match (byte, self.open.last_mut()) {
            (b' ' | b':', _) => {}
            (b',', Some(open)) => open.gap = Some(at),
            (b']' | b'}', _) => return self.end_value(text, judge),
            (_, Some(open)) if open.kind == Kind::Object && open.name.is_none() => {
                self.name_start = Some(at)
            }
            (_, Some(Open { kind: Kind::Null | Kind::Boolean | Kind::Number, .. })) => {}
            _ => self.begin_value(at, byte, judge),
        }
        Ok(None)
    }

    /// A number or a word has no last byte of its own: what follows ends it.
    pub fn end_bare_value(&mut self, text: &[u8], judge: &mut Judge) -> Judged {
        match self.open.last().map(|open| open.kind) {
            Some(Kind::Null | Kind::Boolean | Kind::Number) => self.end_value(text, judge),
            _ => Ok(None),
        }
    }

    /// What each live layout of the innermost open value asks of its current part.
    fn demands(&self, judge: &Judge) -> Vec<Terms> {
        match self.open.last() {
            Some(open) => {
                open.live.iter().map(|layout| open.part(layout, &judge.layouts)).collect()
            }
            None => vec![judge.root.clone()],
        }
    }

    fn begin_value(&mut self, start: usize, byte: u8, judge: &mut Judge) {
        let kind = match byte {
            b'{' => Kind::Object,
            b'[' => Kind::Array,
            b'"' => Kind::String,
            b't' | b'f' => Kind::Boolean,
            b'n' => Kind::Null,
            _ => Kind::Number,
        };
        let demands = indexmap::IndexSet::<_>::from_iter(self.demands(judge));
        let mut live = Vec::new();
        for terms in &demands {
            live.extend(
                judge.layouts.of(terms).iter().filter(|layout| layout.kind == kind).cloned(),
            );
        }
        let gap = Some(start + 1);
        self.open.push(Open { kind, start, live, doubt_from: None, count: 0, gap, name: None });
    }

    fn end_name(&mut self, text: &[u8], start: usize) -> Judged {
        let name: String = serde_json::from_slice(&text[start..])?;
        let open = self.open.last_mut().expect("a name is in an object");
        let earlier = &text[open.start..open.gap.unwrap_or(start)];
        let is_repeat =
            open.needs_distinct_names() && parse(&[earlier, b"}"].concat())?.get(&name).is_some();
        open.name = Some(name.into());
        Ok(is_repeat.then(|| self.fault(start, "the object has this property already".into())))
    }

    fn end_value(&mut self, text: &[u8], judge: &mut Judge) -> Judged {
        if self.open.last().is_some_and(|open| open.kind == Kind::Array)
            && let Some(fault) = self.judge_array(&text[..text.len() - 1], None, judge)?
        {
            return Ok(Some(fault));
        }
        let ended = self.open.pop().expect("the mask allows no stray bracket");
        let (doubt, demands) = (ended.doubt_start(text), self.demands(judge));
        if doubt.is_some() || demands.iter().any(|terms| *terms != demands[0]) {
            let value = parse(&text[ended.start..])?;
            let mut verdicts = std::collections::HashMap::new();
            let fits = demands.iter().map(|terms| {
                *verdicts.entry(terms).or_insert_with(|| judge.validator.fits(&value, terms))
            });
            let fits = Vec::from_iter(fits);
            if let (Some(from), Some(terms), false) = (doubt, demands.first(), fits.contains(&true))
            {
                let fault = self.fault(from, judge.validator.objection(&value, terms));
                return Ok(Some(Fault {
                    is_structural: matches!(ended.kind, Kind::Array | Kind::Object),
                    ..fault
                }));
            }
            self.keep_layouts(&fits, doubt.map(|_| text.len()));
        }
        if self.open.last().is_some_and(|open| open.kind == Kind::Array)
            && let Some(fault) = self.judge_array(text, Some(ended.start), judge)?
        {
            return Ok(Some(fault));
        }
        if let Some(open) = self.open.last_mut() {
            (open.count, open.gap, open.name) = (open.count + 1, None, None);
        }
        Ok(None)
    }

    /// `text` ends with the item that began at `item_start`, or else just before the array's bracket.
    fn judge_array(&mut self, text: &[u8], item_start: Option<usize>, judge: &mut Judge) -> Judged {
        let open = self.open.last().expect("the caller saw it");
        if !open.live.iter().any(|layout| arrays::has_rules(layout)) {
            return Ok(None);
        }
        let items = parse(&[&text[open.start..], b"]"].concat())?;
        let items = items.as_array().expect("it is in brackets");
        let place = arrays::Place { gap: open.gap, item_start, end: text.len() };
        let mut objections = Vec::from_iter(open.live.iter().map(|layout| {
            arrays::objection(layout, items, item_start.is_none(), &judge.validator)
        }));
        if objections.iter().all(Option::is_some) {
            let objection = objections.swap_remove(0).expect("all are some");
            let from = item_start.unwrap_or(text.len());
            let remedies: Vec<Remedy> = objection.remedies(&open.live[0], items, &place, judge);
            let mut fault = Fault {
                remedies,
                array: Some(open.start),
                ..self.fault(from, objection.to_string())
            };
            if item_start.is_none() {
                fault.path.truncate(fault.path.rfind('/').unwrap_or(0));
            }
            return Ok(Some(fault));
        }
        self.keep_layouts(
            &Vec::from_iter(objections.iter().map(Option::is_none)),
            Some(text.len()),
        );
        Ok(None)
    }

    /// If none is kept, the mask is following a layout that was ruled out, and the value that is
    /// in doubt for that will be judged as a whole.
    fn keep_layouts(&mut self, kept: &[bool], doubt_from: Option<usize>) {
        if let Some(open) =
            self.open.last_mut().filter(|_| kept.contains(&true) && kept.contains(&false))
        {
            let mut kept = kept.iter();
            open.live.retain(|_| kept.next() == Some(&true));
            open.doubt_from = open.doubt_from.or(doubt_from);
        }
    }

    fn fault(&self, from: usize, reason: String) -> Fault {
        let step =
            |open: &Open| pointer_step(open.name.as_deref().unwrap_or(&open.count.to_string()));
        let path = self.open.iter().map(step).collect();
        Fault { from, path, reason, remedies: Vec::new(), array: None, is_structural: false }
    }
}

fn parse(text: &[u8]) -> Result<Value> {
    serde_json::from_slice(text).map_err(|why| format!("the output can't be checked: {why}").into())
}
