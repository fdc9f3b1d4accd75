const char* ck_targets();
