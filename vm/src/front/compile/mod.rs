//! Lua source to portable bytecode, in one pass and without a syntax tree.
//!
//! The parser ([`statement`], [`control`], [`expression`], [`constructor`], [`function`]) drives
//! the code generator ([`emit`], [`value`], [`operator`], [`jump`]) as it reads. Registers, the
//! ranges of locals, the line of each instruction and error messages agree with PUC Lua 5.4.8,
//! because the debug library shows them all.
//!
//! Time and memory are linear in the source: no search covers more than a limit's worth of items.
//! Every recursion passes through [`Compiler::enter`].

mod constructor;
mod control;
mod emit;
mod expression;
mod function;
mod jump;
mod label;
mod lexer;
mod operator;
mod scope;
mod statement;
mod symbol;
#[cfg(test)]
mod tests;
mod token;
mod value;

use std::cell::Cell;
use std::sync::Arc;

use crate::front::bytecode::{Prototype, Text, chunk_id};

use crate::front::limits::{MAX_NESTING, MAX_SOURCE_BYTES};
use function::Function;
use lexer::Lexer;
use scope::Variable;
use statement::Target;
use symbol::Symbol;
use token::Token;

/// How much source is compiled between two checks of memory. It takes under a megabyte.
const BYTES_PER_MEMORY_CHECK: u32 = 16 << 10;

/// The size of the largest chunk whose buffers are kept. Making them is much of the time of one.
const SMALL_CHUNK: usize = 1 << 10;

thread_local! {
    /// The empty buffers of the last small chunk that this thread compiled.
    static SPARE: Cell<Option<Box<Function>>> = const { Cell::new(None) };
}

/// Compiles a chunk, or gives the message of its first error.
pub fn compile(source: &[u8], chunk_name: &[u8]) -> std::result::Result<Arc<Prototype>, Vec<u8>> {
    compile_within(source, chunk_name, 0, |_| true)
}

/// As [`compile`], for a caller that has used `nesting_used` of [`MAX_NESTING`]. Before the compiler
/// grows, it asks `has_room` whether so many bytes can be allocated.
pub fn compile_within(
    source: &[u8],
    chunk_name: &[u8],
    nesting_used: usize,
    has_room: fn(usize) -> bool,
) -> std::result::Result<Arc<Prototype>, Vec<u8>> {
    if source.len() > MAX_SOURCE_BYTES {
        let message = format!(": chunk is too large (limit is {MAX_SOURCE_BYTES} bytes)");
        return Err([chunk_id(chunk_name), message.into_bytes()].concat());
    }
    let mut compiler = Compiler {
        lexer: Lexer::new(source, chunk_name),
        chunk_name: chunk_name.into(),
        function: SPARE.try_with(Cell::take).ok().flatten().unwrap_or_default(),
        enclosing: Vec::new(),
        spare_functions: Vec::new(),
        variables: Vec::new(),
        targets: Vec::new(),
        next_function_name: None,
        nesting: nesting_used,
        source_length: source.len(),
        next_look_at_room: BYTES_PER_MEMORY_CHECK,
        has_room,
    };
    let chunk = compiler.main_chunk().map_err(|error| error.message)?;
    if source.len() <= SMALL_CHUNK {
        // A thread whose locals are being destroyed keeps nothing.
        let _ = SPARE.try_with(|spare| spare.set(Some(compiler.function)));
    }
    Ok(chunk)
}

struct SyntaxError {
    message: Vec<u8>,
}

/// The error is boxed so that results travel in registers.
type Result<T = ()> = std::result::Result<T, Box<SyntaxError>>;

struct Compiler<'a> {
    lexer: Lexer<'a>,
    chunk_name: Text,
    /// The function that is being compiled.
    function: Box<Function>,
    /// The functions around it, outermost first.
    #[expect(clippy::vec_box, reason = "they move in and out of `function`")]
    enclosing: Vec<Box<Function>>,
    /// Finished functions, kept for their buffers.
    #[expect(clippy::vec_box, reason = "they move in and out of `function`")]
    spare_functions: Vec<Box<Function>>,
    /// The declared variables of all open functions, outermost first.
    variables: Vec<Variable>,
    /// The left sides of all unfinished assignments.
    targets: Vec<Target>,
    /// What to call the function expression that starts at the current token.
    next_function_name: Option<Text>,
    nesting: usize,
    source_length: usize,
    /// The position in the source from which to ask again whether memory suffices.
    next_look_at_room: u32,
    has_room: fn(usize) -> bool,
}

impl Compiler<'_> {
    /// Goes one level of nesting down. The caller restores `nesting` when it succeeds.
    #[inline]
    fn enter(&mut self) -> Result {
        if self.lexer.current.end >= self.next_look_at_room {
            self.check_memory()?;
        }
        self.nesting += 1;
        if self.nesting >= MAX_NESTING {
            return Err(Box::new(SyntaxError { message: b"C stack overflow".to_vec() }));
        }
        Ok(())
    }

    /// Fails while there is still room for the next stretch of source, and for every list to double.
    #[cold]
    fn check_memory(&mut self) -> Result {
        self.next_look_at_room = self.lexer.current.end + BYTES_PER_MEMORY_CHECK;
        let open = self.enclosing.iter().chain([&self.function]);
        let items: usize =
            open.map(|function| function.code.len() + 4 * function.constants.len()).sum();
        if (self.has_room)(items * 64 + self.source_length * 2) {
            return Ok(());
        }
        Err(Box::new(SyntaxError { message: b"not enough memory".to_vec() }))
    }

    #[inline]
    fn token(&self) -> Token {
        self.lexer.current.token
    }

    /// Skips the current token if it is `token`.
    #[inline]
    fn accept(&mut self, token: Token) -> Result<bool> {
        let found = self.token() == token;
        if found {
            self.lexer.advance()?;
        }
        Ok(found)
    }

    #[inline]
    fn expect(&mut self, token: Token) -> Result {
        if self.token() != token {
            return Err(self.expected(token));
        }
        self.lexer.advance()
    }

    /// Expects the token that ends what `opening` began at `line`.
    fn expect_closing(&mut self, closing: Token, opening: Token, line: u32) -> Result {
        if self.token() == closing || line == self.lexer.line {
            return self.expect(closing);
        }
        let message = format!("{closing} expected (to close {opening} at line {line})");
        Err(self.lexer.error_at_token(&message))
    }

    fn expect_name(&mut self) -> Result<Symbol> {
        let name = self.lexer.current.symbol();
        self.expect(Token::Name)?;
        Ok(name)
    }

    #[cold]
    fn expected(&self, token: Token) -> Box<SyntaxError> {
        self.lexer.error_at_token(&format!("{token} expected"))
    }

    /// The error for passing a limit in the function that starts at `first_line`.
    #[cold]
    fn too_many(&self, what: &str, limit: usize, first_line: u32) -> Box<SyntaxError> {
        let function = match first_line {
            0 => "main function".to_owned(),
            line => format!("function at line {line}"),
        };
        self.lexer.error_at_token(&format!("too many {what} (limit is {limit}) in {function}"))
    }
}
