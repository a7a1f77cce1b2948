// The support modules add their hooks as they load, so each test file must load them again.
vi.resetModules();
