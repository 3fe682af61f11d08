//! `bench report`.
