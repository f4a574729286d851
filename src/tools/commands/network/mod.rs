//! A command's network.

mod loopbacks;

pub(super) use self::loopbacks::Loopbacks;
