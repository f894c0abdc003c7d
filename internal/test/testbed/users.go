package testbed

// All but the first have the password "secret".
const (
	APR1User     = "apr:$apr1$8yDi8SpG$vUzb5CHyGiJaGEqHUb0TC0"
	APR1Password = "pä ss:word" //nolint:gosec // it guards nothing
	SHAUser      = "sha:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ="
	BcryptUser   = "b'c #rypt:$2y$05$abcdefghijklmnopqrstuuOQiyCxlgf/oeuTqixKmWdcYUh4Hjl0a"
	SHA256User   = "five:$5$/XdQsgDzybymiHEL$prxs6HZs9G619mXx1cxY8pIopxxW/ws8zQ8HXYuDrX2"
	SHA512User   = "six:$6$pgpHjh8yHZB5w3fh$" +
		"7Jv3goGH40nI3ykK2.LBVyef1KA0EKxfzNulz2/EtAI.B6PbsLEDE08jx8bfpcdc1m7GcwzR3rqykdc3y8tq7/"
	CostlyUser = "costly:$2y$10$abcdefghijklmnopqrstuuqflPDzB6gcMhKa1rZqKiun2YGL5sa2u"
)
