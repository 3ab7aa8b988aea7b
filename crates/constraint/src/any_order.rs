//! A list whose items come in any order. A parameter of the rules has a bit for each item that is written.

use llguidance::earley::{
    Grammar, ParamCond, ParamExpr, ParamRef, ParamValue, SymIdx, SymbolProps,
};
use logitbox_sdk::prelude::*;

use crate::Symbol;

pub struct AnyOrder {
    /// Each of these comes once, and each optional one at most once.
    pub required: Vec<Symbol>,
    pub optional: Vec<Symbol>,
    pub repeatable: Option<Symbol>,
    pub comma: Symbol,
    pub close: Symbol,
}

impl AnyOrder {
    /// Required and optional ones together.
    pub const MOST_ITEMS: usize = 64;

    pub(crate) fn write(
        &self,
        list: SymIdx,
        grammar: &mut Grammar,
        name: &mut dyn FnMut(Symbol, &mut Grammar) -> SymIdx,
    ) -> Result<()> {
        let mut plain = |symbol, grammar: &mut Grammar| (name(symbol, grammar), ParamExpr::Null);
        let (comma, close) = (plain(self.comma, grammar), plain(self.close, grammar));
        let rest = grammar.fresh_symbol_ext("", SymbolProps::default());
        grammar.make_parametric(rest)?;
        let once = (0..)
            .zip(self.required.iter().chain(&self.optional))
            .map(|(bit, &item)| (Some(bit), item));
        for (bit, item) in once.chain(self.repeatable.map(|item| (None, item))) {
            let (item, mask) = (plain(item, grammar), ParamValue(bit.map_or(0, |bit| 1 << bit)));
            let is_new = bit.map_or(ParamCond::True, |bit| {
                ParamCond::EQ(ParamRef::single_bit(bit), ParamValue(0))
            });
            grammar.add_rule_ext(
                list,
                ParamCond::True,
                vec![item.clone(), (rest, ParamExpr::Const(mask))],
            )?;
            grammar.add_rule_ext(
                rest,
                is_new,
                vec![comma.clone(), item, (rest, ParamExpr::BitOr(mask))],
            )?;
        }
        let is_complete = match self.required.len() as u8 {
            0 => {
                grammar.add_rule_ext(list, ParamCond::True, vec![close.clone()])?;
                ParamCond::True
            }
            count => ParamCond::BitCountEQ(ParamRef::new(0, count), count),
        };
        Ok(grammar.add_rule_ext(rest, is_complete, vec![close])?)
    }
}
