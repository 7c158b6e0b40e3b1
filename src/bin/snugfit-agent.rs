fn main() -> std::process::ExitCode {
    snugfit_agent::main()
}
