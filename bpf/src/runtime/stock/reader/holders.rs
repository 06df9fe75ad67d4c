//! Names functions by what holds them: a module, a global, an upvalue or the registry.
//!
//! The search is breadth first from `package.loaded`, so it finds the shortest path. It is the only
//! way to name a C function that a host has registered, or a function whose callers are all C.

use std::collections::{HashMap, HashSet};

use super::objects::Value;
use super::{Reader, Vm, optional};
use crate::model::Text;
use crate::os::ReadResult;

/// How many tables and closures are searched.
const MAX_HOLDERS: usize = 12_000;
/// The nodes of the largest module or table of globals that is searched.
const MAX_MODULE_NODES: usize = 1 << 16;
/// Any other table with more nodes than this is taken for data.
const MAX_TABLE_NODES: usize = 1 << 9;
/// The most keys in a path.
const MAX_KEYS: usize = 4;

/// How a function is reached, such as `string.rep`.
#[derive(Clone, Debug)]
pub struct Path {
    pub text: Text,
    /// Whether it is a global or a field of a module, which a traceback too would show.
    pub is_exported: bool,
}

#[derive(Clone)]
enum Key {
    /// A root, or the table of globals, which paths leave out.
    None,
    /// The address of the string.
    Field(usize),
    /// A closure's prototype, and the number of the upvalue.
    Upvalue(usize, usize),
}

struct Holder {
    value: Value,
    key: Key,
    /// The index of the table that has it as a field.
    parent: Option<usize>,
    keys: usize,
}

#[derive(Default)]
struct Search {
    holders: Vec<Holder>,
    /// The index of the holder of each value.
    indices: HashMap<Value, usize>,
    /// How many holders have had their contents added.
    searched: usize,
}

impl Search {
    fn add(&mut self, value: Value, key: Key, parent: Option<usize>) {
        let keys = parent.map_or(0, |parent| self.holders[parent].keys) + 1;
        if !matches!(value, Value::String(_) | Value::Other) && !self.indices.contains_key(&value) {
            self.indices.insert(value, self.holders.len());
            self.holders.push(Holder { value, key, parent, keys });
        }
    }

    fn index_of(&self, function: usize) -> Option<usize> {
        let values = [Value::Closure(function), Value::LightFunction(function)];
        values.iter().find_map(|value| self.indices.get(value)).copied()
    }
}

impl Reader<'_> {
    /// Finds a path to as many as it can of these closures and light functions.
    pub(super) fn paths(&mut self, vm: &Vm, wanted: &[usize]) -> ReadResult<HashMap<usize, Path>> {
        let mut search = Search::default();
        self.add_modules(&mut search, vm)?;
        for module in 0..search.holders.len() {
            self.add_contents(&mut search, module, MAX_MODULE_NODES)?;
        }
        let exported = search.holders.len();
        for (key, value) in optional(self.registry(vm))?.unwrap_or_default() {
            search.add(value, Key::Field(key), None);
        }
        // A running function may be the only one that holds another.
        for function in wanted {
            self.add_upvalues(&mut search, *function)?;
        }
        let mut missing: HashSet<usize> = wanted.iter().copied().collect();
        while search.searched < search.holders.len().min(MAX_HOLDERS) && !missing.is_empty() {
            let (round, next) = (search.holders.len().min(MAX_HOLDERS), search.searched);
            for index in next..round {
                self.add_contents(&mut search, index, MAX_TABLE_NODES)?;
            }
            missing.retain(|function| search.index_of(*function).is_none());
        }
        let mut paths = HashMap::new();
        for function in wanted {
            let Some(index) = search.index_of(*function) else { continue };
            let text = optional(self.spell(&search, index))?.flatten();
            paths
                .extend(text.map(|text| (*function, Path { text, is_exported: index < exported })));
        }
        Ok(paths)
    }

    /// The globals come last, so that `string.rep` is not named for an alias of it.
    fn add_modules(&mut self, search: &mut Search, vm: &Vm) -> ReadResult<()> {
        let Some(loaded) = self.modules(vm) else { return Ok(()) };
        let mut modules = Vec::new();
        for (key, value) in optional(self.fields(loaded, MAX_MODULE_NODES))?.unwrap_or_default() {
            let name = optional(self.string(key))?.unwrap_or_default();
            modules.push((name.as_bytes() == b"_G", name.as_bytes().len(), name, key, value));
        }
        modules.sort_by(|left, right| (left.0, left.1, &left.2).cmp(&(right.0, right.1, &right.2)));
        let globals = match modules.last() {
            Some(&(true, .., Value::Table(table))) => {
                optional(self.fields(table, MAX_MODULE_NODES))?
            }
            _ => None,
        };
        let globals: HashMap<Value, usize> =
            globals.into_iter().flatten().map(|(key, value)| (value, key)).collect();
        for (is_globals, _, name, key, value) in modules {
            // A module such as `vim.shared` may return the global table that it extends.
            let package = name.as_bytes().split(|byte| *byte == b'.').next();
            let global = globals.get(&value).copied();
            let global = global
                .filter(|key| self.string(*key).is_ok_and(|name| Some(name.as_bytes()) == package));
            search.add(
                value,
                if is_globals { Key::None } else { Key::Field(global.unwrap_or(key)) },
                None,
            );
        }
        Ok(())
    }

    fn add_contents(&mut self, search: &mut Search, index: usize, nodes: usize) -> ReadResult<()> {
        search.searched = index + 1;
        match search.holders[index] {
            Holder { value: Value::Table(table), keys, .. } if keys < MAX_KEYS => {
                for (key, value) in optional(self.fields(table, nodes))?.unwrap_or_default() {
                    // Tables are of no use once no more of them will be searched.
                    if search.holders.len() < MAX_HOLDERS || !matches!(value, Value::Table(_)) {
                        search.add(value, Key::Field(key), Some(index));
                    }
                }
                Ok(())
            }
            Holder { value: Value::Closure(closure), .. } => self.add_upvalues(search, closure),
            _ => Ok(()),
        }
    }

    fn add_upvalues(&mut self, search: &mut Search, closure: usize) -> ReadResult<()> {
        let function = optional(self.function(Value::Closure(closure)))?;
        let Some(code) = function.and_then(|function| function.code) else { return Ok(()) };
        let values = optional(self.upvalues(closure))?.unwrap_or_default();
        for (number, value) in values.into_iter().enumerate() {
            search.add(value, Key::Upvalue(code.prototype, number), None);
        }
        Ok(())
    }

    /// Joins the keys that lead to a holder. A class's `__index` is left out.
    fn spell(&mut self, search: &Search, index: usize) -> ReadResult<Option<Text>> {
        let mut keys = Vec::new();
        for index in std::iter::successors(Some(index), |index| search.holders[*index].parent) {
            let key = match search.holders[index].key {
                Key::None => continue,
                Key::Field(string) => Some(self.string(string)?),
                Key::Upvalue(prototype, number) => {
                    self.upvalue_names(prototype)?.into_iter().nth(number).flatten()
                }
            };
            let Some(key) = key else { break };
            if keys.is_empty() || !matches!(key.as_bytes(), b"__index" | b"_ENV") {
                keys.push(key);
            }
        }
        let keys: Vec<&[u8]> = keys.iter().rev().map(Text::as_bytes).collect();
        Ok((!keys.is_empty()).then(|| Text::from(&keys.join(&b'.'))))
    }
}
