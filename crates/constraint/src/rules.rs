//! A context-free grammar over lexemes, built rule by rule and handed to llguidance.

use llguidance::api::GrammarInit;
use llguidance::derivre::{RegexAst, RegexBuilder};
use llguidance::earley::lexerspec::LexerSpec;
use llguidance::earley::{Grammar, SymbolProps};
use logitbox_sdk::prelude::*;

use crate::AnyOrder;

pub type Symbol = usize;

/// llguidance's lexer is greedy, so one lexeme must not run on into what follows another.
#[derive(Default)]
pub struct Rules {
    /// For each symbol, what it is if its rules don't say.
    symbols: Vec<Option<Special>>,
    rules: Vec<(Symbol, Vec<Symbol>)>,
}

enum Special {
    Lexeme(RegexAst),
    Token(Token),
    /// Its one rule is its shortest text, and only shows whether it has any.
    AnyOrder(AnyOrder),
}

impl Rules {
    /// llguidance counts symbols in 16 bits.
    pub const MOST_SYMBOLS: usize = 60_000;

    pub fn symbol_count(&self) -> usize {
        self.symbols.len()
    }

    /// A symbol that matches nothing until it is given a rule.
    pub fn symbol(&mut self) -> Symbol {
        self.symbols.push(None);
        self.symbols.len() - 1
    }

    /// `regex` must match some text.
    pub fn lexeme(&mut self, regex: RegexAst) -> Symbol {
        self.symbols.push(Some(Special::Lexeme(regex)));
        self.symbols.len() - 1
    }

    /// For a control token, which no lexeme matches.
    pub fn token(&mut self, token: Token) -> Symbol {
        self.symbols.push(Some(Special::Token(token)));
        self.symbols.len() - 1
    }

    pub fn any_order(&mut self, list: AnyOrder) -> Symbol {
        let symbol = self.sequence(list.required.clone());
        self.symbols[symbol] = Some(Special::AnyOrder(list));
        symbol
    }

    pub fn add(&mut self, symbol: Symbol, parts: impl Into<Vec<Symbol>>) {
        self.rules.push((symbol, parts.into()));
    }

    pub fn sequence(&mut self, parts: impl Into<Vec<Symbol>>) -> Symbol {
        let symbol = self.symbol();
        self.add(symbol, parts);
        symbol
    }

    /// It takes a number of symbols that grows with the logarithm of the counts.
    pub fn repeat(&mut self, item: Symbol, least: u64, most: Option<u64>) -> Symbol {
        let further = match most.map(|most| most.checked_sub(least)) {
            Some(None) => return self.symbol(),
            Some(Some(count)) => self.up_to(item, count),
            None => {
                let any_number = self.sequence([]);
                self.add(any_number, [any_number, item]);
                any_number
            }
        };
        let (mut parts, mut power, mut left) = (Vec::new(), item, least);
        while left > 0 {
            parts.extend((left % 2 == 1).then_some(power));
            (power, left) = (self.sequence([power, power]), left / 2);
        }
        parts.push(further);
        self.sequence(parts)
    }

    fn up_to(&mut self, item: Symbol, count: u64) -> Symbol {
        let symbol = self.symbol();
        if count % 2 == 1 {
            let pair = self.sequence([item, item]);
            let pairs = self.up_to(pair, count / 2);
            self.add(symbol, [pairs]);
            self.add(symbol, [pairs, item]);
        } else {
            self.add(symbol, []);
            if count > 0 {
                let rest = self.up_to(item, count - 1);
                self.add(symbol, [item, rest]);
            }
        }
        symbol
    }

    /// For each symbol, whether any text matches it.
    pub fn productive(&self) -> Vec<bool> {
        let mut missing: Vec<_> = self.rules.iter().map(|(_, parts)| parts.len()).collect();
        let mut users = vec![Vec::new(); self.symbols.len()];
        for (rule, (_, parts)) in self.rules.iter().enumerate() {
            parts.iter().for_each(|&part| users[part].push(rule));
        }
        let lexemes = (0..self.symbols.len()).filter(|&symbol| {
            matches!(self.symbols[symbol], Some(Special::Lexeme(_) | Special::Token(_)))
        });
        let empty = self.rules.iter().filter(|(_, parts)| parts.is_empty()).map(|rule| rule.0);
        let mut found: Vec<_> = lexemes.chain(empty).collect();
        let mut productive = vec![false; self.symbols.len()];
        while let Some(symbol) = found.pop() {
            if !std::mem::replace(&mut productive[symbol], true) {
                for &rule in &users[symbol] {
                    missing[rule] -= 1;
                    found.extend((missing[rule] == 0).then_some(self.rules[rule].0));
                }
            }
        }
        productive
    }

    /// Without the rules that can't be completed, so that a mask never leads into one.
    /// `None` if `start` matches nothing. `builder` has the expressions that lexemes refer to.
    pub fn finish(mut self, start: Symbol, builder: RegexBuilder) -> Result<Option<GrammarInit>> {
        let productive = self.productive();
        if !productive[start] {
            return Ok(None);
        }
        let mut choices = vec![Vec::new(); self.symbols.len()];
        for (symbol, parts) in self.rules {
            if parts.iter().all(|&part| productive[part]) {
                choices[symbol].push(parts);
            }
        }
        let (mut grammar, mut lexer) = (Grammar::new(None), LexerSpec::new()?);
        lexer.regex_builder = builder;
        lexer.setup_lexeme_class(RegexAst::NoMatch)?;
        let root = grammar.fresh_symbol_ext("", SymbolProps { is_start: true, ..<_>::default() });
        let (mut written, mut unwritten) = (vec![None; self.symbols.len()], Vec::new());
        let mut name = |symbol: Symbol, grammar: &mut Grammar, unwritten: &mut Vec<_>| {
            *written[symbol].get_or_insert_with(|| {
                let name = grammar.fresh_symbol_ext("", SymbolProps::default());
                unwritten.push((symbol, name));
                name
            })
        };
        let first = name(start, &mut grammar, &mut unwritten);
        grammar.add_rule(root, vec![first])?;
        while let Some((symbol, own_name)) = unwritten.pop() {
            match self.symbols[symbol].take() {
                Some(Special::Lexeme(regex)) => {
                    // llguidance keeps and copies what it is given, and a reference is small.
                    let regex = RegexAst::ExprRef(lexer.regex_builder.mk(&regex)?);
                    let lexeme =
                        lexer.add_greedy_lexeme("_".into(), regex, false, None, usize::MAX)?;
                    grammar.make_terminal(own_name, lexeme, &lexer)?;
                }
                Some(Special::Token(token)) => {
                    let lexeme = lexer.add_special_token("_".into(), vec![token..=token])?;
                    grammar.make_terminal(own_name, lexeme, &lexer)?;
                }
                Some(Special::AnyOrder(mut list)) => {
                    list.optional.retain(|&item| productive[item]);
                    list.repeatable.take_if(|item| !productive[*item]);
                    list.write(own_name, &mut grammar, &mut |item, grammar| {
                        name(item, grammar, &mut unwritten)
                    })?;
                    continue;
                }
                None => {}
            }
            for parts in &choices[symbol] {
                let parts = parts.iter().map(|&part| name(part, &mut grammar, &mut unwritten));
                let parts = parts.collect();
                grammar.add_rule(own_name, parts)?;
            }
        }
        Ok(Some(GrammarInit::Internal(grammar, lexer)))
    }
}
