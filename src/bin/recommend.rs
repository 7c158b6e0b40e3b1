fn main() -> std::process::ExitCode {
    snugfit_recommender::main()
}
