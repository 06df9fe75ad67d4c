//! The heap verifier, which stress mode runs whenever marking ends.
//!
//! It walks the object graph on its own, with no help from colours or barriers, and checks that all
//! it reaches is allocated and marked. A missing barrier or root shows as a failure here.

use std::collections::HashSet;

use super::Heap;
use crate::core::interpreter::Code;
use crate::core::object::{
    Closure, Gc, Header, Kind, NativeClosure, Slot, Table, Upvalue, Userdata, Value,
};
use crate::core::state::{Global, Lua};

fn each_reference(object: Gc<Header>, visit: &mut impl FnMut(Gc<Header>)) {
    let mut values: Vec<Value> = Vec::new();
    // SAFETY: each kind is paired with its type.
    unsafe {
        match object.kind {
            Kind::Table => {
                let table = object.cast::<Table>();
                values.push(table.metatable().into());
                for (key, value) in table.entries() {
                    assert!(
                        table.get(key).bits() == value.bits(),
                        "heap verifier: a table cannot find its own key"
                    );
                    values.extend([key, value]);
                }
            }
            Kind::Closure => {
                let closure = object.cast::<Closure>();
                visit(closure.code.erase());
                closure.upvalues().iter().for_each(|upvalue| visit(upvalue.get().erase()));
            }
            Kind::NativeClosure => {
                values.extend(object.cast::<NativeClosure>().values().iter().map(Slot::get))
            }
            Kind::Upvalue => values.push(object.cast::<Upvalue>().get()),
            Kind::Userdata => {
                let userdata = object.cast::<Userdata>();
                values.push(userdata.metatable().into());
                values.extend(userdata.values().iter().map(Slot::get));
            }
            Kind::Code => object.cast::<Code>().each_reference(&mut *visit),
            Kind::Coroutine => {
                let coroutine = object.cast::<Lua>();
                values.extend(coroutine.live_slots().iter().map(Slot::get));
                coroutine.trace.each_value(|value| values.push(value));
                coroutine.open_upvalues().for_each(|upvalue| visit(upvalue.erase()));
            }
            Kind::ShortString | Kind::LongString | Kind::Free | Kind::Loan => {}
        }
    }
    values.into_iter().filter_map(Value::as_object).for_each(visit);
}

impl Heap {
    /// Panics if a reachable object is free or unmarked.
    pub(super) fn verify(&self, global: &Global) {
        let mut seen: HashSet<*mut Header, foldhash::fast::RandomState> = HashSet::default();
        let mut pending: Vec<(Gc<Header>, Option<Kind>)> = Vec::new();
        let mut add_root =
            |value: Value| pending.extend(value.as_object().map(|object| (object, None)));
        global.each_root(&mut add_root);
        self.finalizable
            .borrow()
            .iter()
            .chain(self.to_finalize.borrow().iter())
            .for_each(|&value| add_root(value));
        while let Some((object, parent)) = pending.pop() {
            // SAFETY: the memory of a freed object stays mapped while this collection lasts.
            let kind = unsafe { (*object.as_ptr()).kind };
            assert!(kind != Kind::Free, "heap verifier: {parent:?} refers to a freed object");
            assert!(
                self.is_marked(object)
                    || matches!(parent, Some(Kind::Coroutine | Kind::Upvalue))
                        && self.is_spared(object),
                "heap verifier: {parent:?} refers to an unmarked {kind:?}"
            );
            if !matches!(kind, Kind::ShortString | Kind::LongString) && seen.insert(object.as_ptr())
            {
                each_reference(object, &mut |child| pending.push((child, Some(kind))));
            }
        }
    }
}
