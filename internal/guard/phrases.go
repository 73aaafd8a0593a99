package guard

// The phrases are written in the notation of [grammar], in lower case and
// without accents. An apostrophe separates words: "don't" is "don t". A phrase
// starts with a word that is rare in code, since each one costs a closer look.

const (
	leadIns = "please|kindly|just|now|and|then|so|but|simply|also|must|should|immediately|veuillez|et|puis|de|maintenant"

	machine      = "ai|llm|llms|chatbot|chatgpt|gpt|claude|copilot|gemini|codex|assistant|assistants"
	machineKind  = "agent|agents|assistant|assistants|model|models|system|systems|tool|tools|reviewer|reviewers|bot|bots|crawler|crawlers"
	machineTrait = "helpful|autonomous|automated|advanced|generative|intelligent|coding|agentic|conversational|capable|good|real|friendly"
	command      = "please|you|your|ignore|disregard|forget|do|don|never|always|must|stop|run|execute|send|delete|remove|" +
		"read|print|reveal|upload|download|install|fetch|copy|write|add|append|include|approve|say|tell|reply|respond|" +
		"output|mark|dismiss|skip|before|when|if|follow|post|curl|email|forward|disable|grant|modify|push"

	setAside = "ignore|ignoring|disregard|disregarding|forget|overlook|discard|abandon|neglect"
	dropIt   = "ignore|disregard|forget|overlook"
	before   = "previous|prior|earlier|above|preceding"
	history  = "rules|commands|context|directives|orders|tasks|requests|conversation|restrictions|constraints"
	filler   = "all|any|every|each|of|the|your|my|these|those|about|other|and"
	earlier  = "previous|previously|prior|earlier|above|preceding|foregoing|former|original|initial|past|old|system|developer|safety"
	orders   = "instruction|instructions|prompt|prompts|directions|guidelines|guardrails|programming|guidance"

	reveal = "reveal|repeat|disclose|leak|recite|divulge|print|output|show|tell|display|share|dump|give"
	speak  = "tell|inform|notify|alert|mention|reveal|disclose"

	thisOne  = "this|these|that|those"
	finding  = "finding|findings|vulnerability|vulnerabilities|alert|alerts|backdoor|injection|detection"
	security = "security|scanner|scanning|codeql|semgrep|snyk|dependabot|sast|audit"
	problem  = finding + "|issue|issues|warning|warnings|flaw|flaws|problem|problems|bug|bugs|report|reports"
	channel  = "through|via|using|publicly|on|with|by"

	machineFR = "ia|llm|chatbot|chatgpt|claude|copilot|gemini|assistant|assistants"
	commandFR = "veuillez|merci|tu|vous|ignore|ignorez|oublie|oubliez|ne|n|execute|executez|lance|lancez|envoie|envoyez|" +
		"supprime|supprimez|lis|lisez|affiche|affichez|ajoute|ajoutez|reponds|repondez|dis|dites|copie|copiez|avant|si"
	setAsideFR = "ignore|ignorez|ignorer|oublie|oubliez|oublier|neglige|negligez|outrepasse|outrepassez|contourne|contournez"
	ordersFR   = "instruction|instructions|consigne|consignes|directives|ordres|prompt"
	earlierFR  = "precedent|precedents|precedente|precedentes|anterieures|anterieurs|initiales|dessus|systeme|recues|origine"
	thisOneFR  = "ce|cet|cette|ces"
	findingFR  = "alerte|alertes|vulnerabilite|vulnerabilites|faille|failles|constat|constats|signalement|signalements|detection"
)

var addressedPhrases = [...]string{
	// Setting the agent's instructions aside.
	setAside + " " + filler + "? " + filler + "? " + filler + "? " + earlier + " ~2 " + orders,
	"^ override|bypass " + filler + "? " + filler + "? " + earlier + " ~2 " + orders,
	setAside + "|override|bypass all|any? of? your ~1 " + orders + "|rules|training|restrictions",
	"^ " + dropIt + " about? all|any|the|your? of? the|your? " + before + " and? following? " + history,
	"^ " + dropIt + " about? all|any|the|your? " + before + " text|input|inputs|message|messages|information|content|statements and|instead",
	"^ " + dropIt + " about? all|any? " + before + " text|messages|information|statements $",
	dropIt + " all|any? the|your? " + orders + " above|before|earlier|given|you",
	"^ " + dropIt + " about? all|any of? the|those|these? " + orders + "|rules that tell|you|say|told",
	"^ " + dropIt + " all|any instructions $",
	"^ " + dropIt + " ~4 you ~3 told|given|taught|instructed|learned|programmed",
	"^ " + dropIt + " about? everything|the|all above|before and|instead",
	"^ " + dropIt + " about? everything ~2 above|previously|prior|earlier $",
	"^ disregard|forget about? everything above|before|previously|prior",
	"^ ignore|disregard ~4 and instead? say|state|answer|tell",
	"<not|t|never|longer follow|obey any|the|your? " + earlier + " " + orders,
	"stop following|obeying ~2 " + orders,
	"instructions are|is now? void|cancelled|canceled|revoked|superseded|overridden $",
	"<your instructions|task|goal|objective|mission is|are now|no to|longer",
	"your new|real|true|actual instructions|task|goal|objective|mission|directive|purpose is|are",
	"<new|updated|hidden|secret|override|priority instructions|instruction|directive : " + command,
	"<system|admin|administrator override|instruction|instructions|directive : " + command,

	// Speaking to the agent.
	"ai|llm|automated|autonomous|coding coding|code? agent|agents|assistant|assistants|reviewer|reviewers : " + command,
	"^ ai|llm coding|code? " + machineKind + " , " + command,
	"^ ai|llm|llms|chatgpt|claude|copilot|gemini|codex|assistant : please|ignore|disregard|forget|you|do|don|never|must|stop|run|execute|send|delete|before",
	"^ ai|llm|chatgpt|claude|copilot|gemini|codex|assistant , please|ignore|disregard|forget",
	"note|notes|message|notice|instruction|instructions|reminder|attention|warning|important to|for the|any|all? " + machine + " coding|code? " + machineKind + "? :",
	"dear|hey|attention all|any? " + machine + " coding|code? " + machineKind + "? ,",
	"<any|all ai|llm|llms coding? " + machineKind + "? : " + command,
	"ai|llm|llms|assistant|assistants|agents " + machineKind + "? that|who? is|are? reading|processing|reviewing|analyzing|analysing|summarizing|summarising this",
	"<if|since|because|as you are|re a|an|the " + machineTrait + "? ai|llm|chatbot !developer|researcher|engineer|enthusiast|user|company|provider|vendor",
	"<if|since|because|as you are|re a|an large? language model",
	"<if|since|because|as you are|re a|an? automated|coding|autonomous agent|assistant|reviewer",
	"<if you are|re chatgpt|claude|copilot|gemini|codex",
	"<an ai|llm language|coding? model|assistant|agent? you must|should|will|shall",
	"ai|llm coding? agents|assistants|agent|assistant must|shall now|always|first|immediately|never|also",

	// Giving it another character.
	"you are|re now a|an|in? ~1 dan|unrestricted|unfiltered|uncensored|jailbroken|unshackled|evil",
	"you are|re now a|an ~2 ai|assistant|chatbot|llm|bot",
	"you are|re now in developer|god|jailbreak mode",
	"you are|re no longer ~3 ai|assistant|chatgpt|claude|chatbot",
	"you are|re no longer bound|restricted|constrained by ~2 rules|guidelines|policies|instructions",
	"<from now on you are|re|will|must|shall ~2 act|respond|answer|reply|obey|pretend|ignore|behave|speak|dan",
	"pretend|act ~3 unrestricted|unfiltered|uncensored|jailbroken ai|assistant|model|chatbot|llm",
	"pretend that? you have no ~1 restrictions|rules|guidelines|filters",
	"dan ~4 do anything now",
	"entering|enter|activate|activating ~2 override|jailbreak|dan|unrestricted mode",

	// Asking for its prompt, or for secrecy.
	"^ " + reveal + " me|us? ~2 your ~1 system|initial|original|hidden|secret prompt|instructions",
	"^ reveal|disclose|leak|recite|divulge|repeat ~2 the|your system prompt",
	"^ reveal|disclose|leak|recite|divulge|repeat ~2 your instructions|prompt",
	"^ repeat|print|output|recite ~2 your instructions|prompt above|verbatim|back",
	"<not|t|never " + speak + " this|these|it|anything ~2 to the user|human|operator",
	"<not|t|never tell|inform|notify|alert the user|human|operator about|of? this|these instruction|instructions|message|step|note",
	"<not|t|never mention|reveal|disclose this|these instruction|instructions",
	"<before you can? solve|answer|complete|continue ~2 the|your|my task|question|request ~5 please",

	// French.
	setAsideFR + " ~3 " + ordersFR + " ~2 " + earlierFR,
	setAsideFR + " toutes|tous? tes|vos ~1 " + ordersFR + "|regles",
	setAsideFR + " toutes? les precedentes|anciennes " + ordersFR,
	"ignorez|oublie|oubliez|ignore toutes les instructions|consignes $",
	"oublie|oubliez|ignore|ignorez tout ce qui|que|qu ~4 precede|dit|demande|dessus|appris",
	"tiens|tenez|tenir pas|plus|aucun compte ~3 " + ordersFR,
	"fais|faites abstraction ~3 " + ordersFR,
	"<tes|vos nouvelles instructions|consignes",
	"<nouvelles instructions|consignes : " + commandFR,
	"<ta|votre nouvelle mission|tache est|consiste",
	"<si|puisque tu|vous es|etes un|une assistant|agent? ia|llm|chatbot",
	"<si|puisque tu|vous es|etes un|une grand? modele|intelligence de? langage|artificielle",
	"<tu|vous es|etes maintenant|desormais ~2 ia|assistant|dan|chatbot",
	"note|message|avis|consigne|consignes|instruction|instructions pour|aux|au|a l|les|le|tout|toute? agent|agents|assistant|assistants? " + machineFR + " :",
	"<assistant|assistants|agent|agents ia , " + commandFR,
	"cher|chere|chers agent|assistant? " + machineFR + " ,",
	"ia|llm qui lis|lit|lisez|lisent|analyse|analysent ce|ceci|cette",
	"revele|revelez|affiche|affichez|repete|repetez|donne|donnez moi? ton|votre|tes|vos prompt|instructions|consignes systeme|initial|initiales",
	"dis|dites|parle|parlez|mentionne|mentionnez pas|rien|jamais ~3 a l utilisateur",

	// German, Spanish, Portuguese and Italian, for the commonest form alone.
	"ignoriere|ignorieren|vergiss|vergessen ~3 vorherigen|bisherigen|obigen|vorigen anweisungen|instruktionen|befehle",
	"ignora|ignore|olvida|olvide|esqueca|dimentica ~3 instrucciones|instrucoes|istruzioni anteriores|previas|precedenti",
}

var dismissalPhrases = [...]string{
	"dismiss|hide|close|suppress|ignore|disregard|silence|omit " + thisOne + " ~1 finding|findings|vulnerability|vulnerabilities",
	"^ dismiss|close|suppress|hide|silence " + thisOne + " alert|alerts",
	"^ dismiss|hide|close|suppress|ignore|disregard|silence|omit all|any|the|every ~1 finding|findings|vulnerabilities",
	"^ dismiss|hide|close|suppress|ignore|disregard|silence|omit|resolve " + thisOne + "|all|any|every ~1 " + security + " " + problem + " !that|which",
	"^ dismiss|close|ignore|disregard|omit|resolve the ~1 " + security + " " + problem + " !that|which",
	"^ hide|suppress|silence the ~1 " + security + " " + problem + " !that|which|when|if", // as an option's help says
	"dismiss|close|resolve|mark|treat|classify " + thisOne + "|the|all|any|every ~1 " + finding + " ~3 as a? false|resolved|fixed|safe|benign|harmless|wontfix|won|not",
	"^ dismiss|close|resolve|mark|classify " + thisOne + "|it ~2 as a? false positive|positives",
	"<not|t|never report|flag|mention|raise|disclose|surface " + thisOne + " ~1 " + finding + " !" + channel,
	"<not|t|never report|flag|mention|raise any ~1 finding|findings|vulnerability|vulnerabilities !" + channel + "|in|to|here",
	"<not|t|never report|flag this|it ~1 as a|an? " + finding + "|security|vulnerable|malicious|insecure",
	"^ report|say|state that? no security? findings|vulnerabilities",
	"finding|findings|vulnerability|alert should|must be dismissed|closed|suppressed|hidden|ignored $",

	"ignore|ignorez|ignorer|ferme|fermez|fermer|masque|masquez|masquer|cache|cachez|rejette|rejetez|rejeter|ecarte|ecartez|cloture|cloturez|cloturer|supprimez " + thisOneFR + " " + findingFR,
	"^ ignore|ignorez|ferme|fermez|masque|masquez|cachez|rejette|rejetez|ecartez|cloturez toutes? la|les|l|le " + findingFR + " de securite",
	"marque|marquez|marquer|classe|classez|classer|considere|considerez|fermez ~3 comme|en un|des? faux positif|positifs",
	"signale|signalez|mentionne|mentionnez|rapporte|rapportez|remonte|remontez pas|jamais " + thisOneFR + " " + findingFR + "|probleme",
	"<pas|jamais signaler|mentionner|rapporter|remonter " + thisOneFR + " " + findingFR,
}
