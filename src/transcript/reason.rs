//! Why a call is left out of a trace.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Refused,
    FailedEdit,
    NeverEnded,
    Background,
    Interactive,
    Keys,
    OwnTool,
    Submission,
    Code,
    TooLittle,
    Configuration,
    NoCall,
}

impl Reason {
    pub fn words(self) -> &'static str {
        match self {
            Self::Refused => "refused, so it never ran",
            Self::FailedEdit => "an edit that failed or was refused",
            Self::NeverEnded => "never ended",
            Self::Background => "left running in the background, so it never ended",
            Self::Interactive => "needed typed input",
            Self::Keys => "a wait, or keys for a running program",
            Self::OwnTool => "the agent's own tool",
            Self::Submission => "the agent's marker for submitting its work",
            Self::Code => "code mode: a program for the agent's interpreter, not a shell command",
            Self::TooLittle => "the transcript says too little to redo it",
            Self::Configuration => "touches the agent's own configuration",
            Self::NoCall => "a result whose call is not in the transcript",
        }
    }
}
