//! Values as a job file gives them.

use snugfit_proto::Bytes;

/// A value in a job file, together with its place.
#[derive(Clone, Copy, Debug)]
pub struct Setting<T> {
    pub value: Value<T>,
    /// The line of the value or, if the file has no such value, of the nearest thing around it.
    pub line: usize,
}

/// What a job file says about one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<T> {
    /// The file states the value.
    Written(T),
    /// The value is decided elsewhere, such as by the platform's default.
    Default(T),
    /// Nothing gives the value.
    Unset,
    /// The file holds a placeholder, such as `${MEMORY}`, which another tool fills in.
    Placeholder,
}

impl<T: Clone> Value<T> {
    /// Returns the value in force, whether it is written or a default.
    pub fn get(&self) -> Option<T> {
        match self {
            Self::Written(value) | Self::Default(value) => Some(value.clone()),
            Self::Unset | Self::Placeholder => None,
        }
    }
}

impl<T> Setting<T> {
    pub fn unset(line: usize) -> Self {
        Self {
            value: Value::Unset,
            line,
        }
    }

    pub fn is_placeholder(&self) -> bool {
        matches!(self.value, Value::Placeholder)
    }

    /// Returns the setting's line if the setting is a placeholder.
    pub fn placeholder_line(&self) -> Option<usize> {
        self.is_placeholder().then_some(self.line)
    }

    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Setting<U> {
        self.and_then(|value| Some(convert(value)))
    }

    /// Converts the value. A value that `convert` refuses becomes unset.
    pub fn and_then<U>(self, convert: impl FnOnce(T) -> Option<U>) -> Setting<U> {
        let value = match self.value {
            Value::Written(value) => convert(value).map_or(Value::Unset, Value::Written),
            Value::Default(value) => convert(value).map_or(Value::Unset, Value::Default),
            Value::Unset => Value::Unset,
            Value::Placeholder => Value::Placeholder,
        };
        Setting {
            value,
            line: self.line,
        }
    }

    /// Gives an unset value the default, if there is one.
    #[must_use]
    pub fn or_default(self, default: impl Into<Option<T>>) -> Self {
        match (&self.value, default.into()) {
            (Value::Unset, Some(default)) => Self {
                value: Value::Default(default),
                ..self
            },
            _ => self,
        }
    }
}

impl<T: Clone> Setting<T> {
    /// Returns the value in force, whether it is written or a default.
    pub fn get(&self) -> Option<T> {
        self.value.get()
    }

    /// Returns the value only if the file itself states it.
    pub fn written(&self) -> Option<T> {
        match &self.value {
            Value::Written(value) => Some(value.clone()),
            _ => None,
        }
    }
}

/// Settings inside a job, such as `-Xmx`, that allow a heap or a buffer to grow to some size. The
/// job may use that much memory on any day, whatever its runs have used so far.
#[derive(Clone, Debug)]
pub struct MemoryFloor {
    /// The size that the settings allow, or `None` if a variable hides it.
    pub size: Option<Bytes>,
    /// The names of the settings, for messages.
    pub settings: String,
    pub line: usize,
}

impl MemoryFloor {
    /// Returns the size together with the memory that a program needs outside its heaps and
    /// buffers.
    pub fn needed(&self) -> Option<Bytes> {
        self.size.map(Self::needed_for)
    }

    /// Returns the memory that a program needs in all if its heaps and buffers may take `size`.
    pub(crate) fn needed_for(size: Bytes) -> Bytes {
        Bytes::mib((size.scaled(1.1) + Bytes::mib(256)).whole_mib())
    }

    /// Returns the largest of several floors. A hidden size may be anything, so it counts as the
    /// largest.
    pub fn largest(floors: impl IntoIterator<Item = Self>) -> Option<Self> {
        floors
            .into_iter()
            .max_by_key(|floor| (floor.size.is_none(), floor.needed()))
    }
}
