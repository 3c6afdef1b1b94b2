//! The derives and fields that inputs, outputs and words have in common.

/// A misspelt field is refused, never ignored.
macro_rules! input {
    ($($item:tt)*) => {
        #[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields)]
        $($item)*
    };
}

macro_rules! paged_input {
    ($(#[$meta:meta])* pub struct $name:ident { $($field:tt)* }) => {
        input! {
            $(#[$meta])*
            pub struct $name {
                $($field)*
                /// The most items in a page: 100 unless given, and never over 1,000.
                pub limit: Option<u32>,
                /// The page ends before it grows past this size.
                pub max_bytes: Option<u32>,
            }
        }

        impl $name {
            fn page_size(&self) -> $crate::transaction::PageSize {
                $crate::transaction::PageSize::new(self.limit, self.max_bytes)
            }
        }
    };
}

macro_rules! output {
    ($($item:tt)*) => {
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        $($item)*
    };
}

/// An enum that is the same word in JSON, in SQL and in a message.
macro_rules! word {
    ($(#[$meta:meta])* pub enum $name:ident $variants:tt) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "snake_case")]
        #[schemars(inline)]
        $(#[$meta])*
        pub enum $name $variants

        serde_plain::derive_display_from_serialize!($name);
        serde_plain::derive_fromstr_from_deserialize!($name);

        impl rusqlite::ToSql for $name {
            fn to_sql(&self) -> rusqlite::Result<rusqlite::types::ToSqlOutput<'_>> {
                Ok(self.to_string().into())
            }
        }

        impl rusqlite::types::FromSql for $name {
            fn column_result(
                value: rusqlite::types::ValueRef<'_>,
            ) -> rusqlite::types::FromSqlResult<Self> {
                value.as_str()?.parse().map_err(rusqlite::types::FromSqlError::other)
            }
        }
    };
}
