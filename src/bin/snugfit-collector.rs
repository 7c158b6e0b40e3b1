fn main() -> std::process::ExitCode {
    snugfit_collector::main()
}
