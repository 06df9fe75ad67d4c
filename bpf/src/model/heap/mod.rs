//! What holds the memory of a heap.
//!
//! A runtime reads a [`Graph`], and nothing here knows how. The analysis has four steps:
//!
//! | Module | Finds |
//! |---|---|
//! | `dominators` | What each object retains: the memory that would be freed with it |
//! | `paths` | Each object's shortest path from a root |
//! | `outline` | The tree of those paths, in which siblings and the links of a list are one group |
//! | `holders` | The groups that explain the heap, or its growth since an earlier outline |

mod dominators;
mod graph;
mod holders;
mod outline;
mod paths;
mod report;
mod step;
#[cfg(test)]
mod tests;

pub use graph::{Edge, Graph, Heap, Id, Kind, Label, Name, Node, ROOT, Scalar};
pub use holders::Holder;
pub use outline::{Detail, Outline};
pub use report::{Losses, ProcessReport, Report, TypeRow};
pub use step::Step;
